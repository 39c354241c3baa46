"""A small Llama from `transformers`, with cuTile kernels for its norm, activation and attention.

The weights are random, so nothing is downloaded. It runs on the GPU if torch sees one.
"""

import copy
import math

import cuda.tile as ct
import torch
from torch import Tensor

import tiletriton

ZERO = ct.PaddingMode.ZERO
QUERIES, KEYS, ELEMENTS = 32, 32, 1024


@ct.kernel
def rms_norm_kernel(x, weight, y, eps, width: ct.Constant[int]):
    row = ct.load(x, (ct.bid(0), 0), (1, width), padding_mode=ZERO).astype(ct.float32)
    scale = ct.rsqrt(ct.sum(row * row) / x.shape[1] + eps)
    ct.store(y, (ct.bid(0), 0), (row * scale * ct.load(weight, (0,), (width,))).astype(y.dtype))


@ct.kernel
def silu_kernel(x, y):
    values = ct.load(x, (ct.bid(0),), (ELEMENTS,)).astype(ct.float32)
    ct.store(y, (ct.bid(0),), (values / (1 + ct.exp(-values))).astype(y.dtype))


@ct.kernel
def attention_kernel(q, k, v, out, scale, depth: ct.Constant[int]):
    """Causal, with a running softmax. Arrays are (batch, head, position, depth)."""
    block, head, batch = ct.bid(0), ct.bid(1), ct.bid(2)
    shared_head = head // (q.shape[1] // k.shape[1])
    # With cached keys, the queries are the last positions.
    first = k.shape[2] - q.shape[2] + block * QUERIES
    positions = first + ct.arange(QUERIES, dtype=ct.int32)[:, None]
    queries = ct.load(q, (batch, head, block, 0), (1, 1, QUERIES, depth), padding_mode=ZERO)
    queries = queries.reshape((QUERIES, depth))

    peak = ct.full((QUERIES, 1), -math.inf, ct.float32)
    total = ct.zeros((QUERIES, 1), ct.float32)
    result = ct.zeros((QUERIES, depth), ct.float32)
    for step in range(ct.cdiv(min(first + QUERIES, k.shape[2]), KEYS)):
        index, shape = (batch, shared_head, step, 0), (1, 1, KEYS, depth)
        keys = ct.load(k, index, shape, padding_mode=ZERO).reshape((KEYS, depth))
        values = ct.load(v, index, shape, padding_mode=ZERO).reshape((KEYS, depth))
        scores = ct.mma(queries, ct.transpose(keys), ct.zeros((QUERIES, KEYS), ct.float32))
        visible = step * KEYS + ct.arange(KEYS, dtype=ct.int32) <= positions
        scores = ct.where(visible, scores * scale, -math.inf)
        new_peak = ct.maximum(peak, ct.max(scores, 1, keepdims=True))
        weights, decay = ct.exp(scores - new_peak), ct.exp(peak - new_peak)
        total = total * decay + ct.sum(weights, 1, keepdims=True)
        result = ct.mma(weights.astype(v.dtype), values, result * decay)
        peak = new_peak
    result = (result / total).astype(out.dtype)
    ct.store(out, (batch, head, block, 0), result.reshape((1, 1, QUERIES, depth)))


def power_of_two(size):
    return 1 << (int(size) - 1).bit_length()


@tiletriton.torch_op("llama_example::rms_norm")
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    rows = x.reshape(-1, x.shape[-1])
    y = rows.new_empty(rows.shape)
    tiletriton.launch(rms_norm_kernel, y.shape[0], rows, weight, y, eps, power_of_two(y.shape[1]))
    return y.view(x.shape)


@tiletriton.torch_op("llama_example::silu")
def silu(x: Tensor) -> Tensor:
    y = x.new_empty(x.shape)
    tiletriton.launch(silu_kernel, (x.numel() + ELEMENTS - 1) // ELEMENTS, x.ravel(), y.ravel())
    return y


@tiletriton.torch_op("llama_example::attention")
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """The result is (batch, position, head, depth), as the next projection wants it."""
    batch, heads, length, depth = q.shape
    out = q.new_empty(batch, length, heads, depth)
    grid = (length + QUERIES - 1) // QUERIES, heads, batch
    args = q, k, v, out.transpose(1, 2), scale, power_of_two(depth)
    tiletriton.launch(attention_kernel, grid, *args)
    return out


def with_our_kernels(original):
    """A copy of a Llama, for inference on batches with no padding."""
    from transformers import AttentionInterface
    from transformers.models.llama.modeling_llama import LlamaMLP, LlamaRMSNorm

    AttentionInterface.register(
        "cutile", lambda module, q, k, v, mask, scaling, **_: (attention(q, k, v, scaling), None)
    )
    model = copy.deepcopy(original)
    model.set_attn_implementation("cutile")
    for module in model.modules():
        if isinstance(module, LlamaRMSNorm):
            module.forward = lambda x, norm=module: rms_norm(x, norm.weight, norm.variance_epsilon)
        elif isinstance(module, LlamaMLP):
            module.act_fn.forward = silu
    return model


def logits_of(model, tokens):
    """At each position of the prompt, and for two new tokens, the second from cached keys."""
    settings = {"do_sample": False, "output_logits": True, "return_dict_in_generate": True}
    mask = torch.ones_like(tokens)
    new = model.generate(tokens, attention_mask=mask, max_new_tokens=2, **settings).logits
    return torch.cat([model(tokens).logits, torch.stack(new, 1)], 1)


@torch.no_grad()
def main(device):
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=256,
        hidden_size=96,
        intermediate_size=200,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        initializer_range=0.2,
        pad_token_id=0,
    )
    original = LlamaForCausalLM(config).to(device).eval()
    model = with_our_kernels(original)
    tokens = torch.randint(config.vocab_size, (2, 50), device=device)
    logits, expected = (logits_of(each, tokens) for each in (model, original))
    torch.testing.assert_close(logits, expected, rtol=1e-4, atol=1e-4)
    print(f"the logits match the original's on {device}, to {(logits - expected).abs().max():.0e}")


if __name__ == "__main__":
    main("cuda" if torch.cuda.is_available() else "cpu")
