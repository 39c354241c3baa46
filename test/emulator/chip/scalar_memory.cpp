// Scalar loads.
#include "access.h"

void define_scalar_memory(Table &t) {
  t.define("s_load_*", [counter = t.chip.scalar_loads()](Instruction &in) -> Step {
    Transfer transfer(in.name.substr(7));
    return [=, operands = in.operands, offset = in.number("offset")](Wave &wave) {
      u64 address = wave.read_scalar(operands[1], ADDRESS) + offset;
      address += operands[2].kind == Operand::scalar ? wave.read_scalar(operands[2], WORD)
                                                     : operands[2].value;
      address &= -u64(std::min(transfer.size, 4));
      // LLVM reads a byte as the word that holds it, and three words as four.
      int needed = transfer.size == 4                         ? 1
                   : transfer.size == 16 && address % 16 == 0 ? 12
                                                              : transfer.size;
      u32 *words = &wave.s[operands[0].first];
      *words = 0;
      memcpy(words, wave.memory->at(address, needed), transfer.size);
      if (transfer.is_signed) *words = sign_extend(*words, 8 * transfer.size);
      wave.counters.start(counter, operands[0], false);
    };
  });
}
