# The chip, and a library for each of ROCm's that CuPy is linked to. build.py runs this.
CXXFLAGS = -std=c++20 -O2 -fvect-cost-model=dynamic -march=native -fPIC -fwrapv -ffp-contract=off \
	-fno-math-errno -fno-trapping-math -fvisibility-inlines-hidden -Wall -Werror -MMD

build/chip.so: $(patsubst chip/%.cpp,build/%.o,$(wildcard chip/*.cpp))
	$(CXX) -shared -Wl,-Bsymbolic $^ -o $@

build/%.o: chip/%.cpp build/table.h.gch
	$(CXX) $(CXXFLAGS) -include build/table.h -c $< -o $@

build/table.h.gch: chip/table.h Makefile
	echo '#include "../chip/table.h"' > build/table.h
	$(CXX) $(CXXFLAGS) build/table.h -o $@

build/forward.o: forward.c build/symbols.h
	$(CC) -O1 -fPIC -Wall -I$(PYTHON_INCLUDE) -isystem $(HIP_INCLUDE) -c $< -o $@

build/rocm/%: build/forward.o build/versions.map
	$(CC) -shared $< -Wl,--version-script=build/versions.map,-soname,$* -o $@

-include build/*.d
