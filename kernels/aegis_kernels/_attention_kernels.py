"""Causal attention with an online softmax. A source is a descriptor, or else a pointer and its two strides."""

import triton
import triton.language as tl


@triton.jit
def _load(source, token, head, end, dim, TOKENS: tl.constexpr, DIM: tl.constexpr, TMA: tl.constexpr):
    """A descriptor stops only at the end of the tensor, so it may give tokens from `end` on."""
    if TMA:
        block = source.load([token, head, 0]).reshape(TOKENS, DIM)
    else:
        ptr, token_stride, head_stride = source
        tokens, lanes = token + tl.arange(0, TOKENS)[:, None], tl.arange(0, DIM)[None, :]
        offsets = tokens.to(tl.int64) * token_stride + head.to(tl.int64) * head_stride + lanes
        block = tl.load(ptr + offsets, (tokens < end) & (lanes < dim), 0.0)
    return block


@triton.jit
def _boundary(cu_seqlens_ptr, index, n_sequences, n_tokens):
    """Where a sequence starts. Whatever the table holds, the first starts at 0 and none leaves the tensor."""
    inner = (index > 0) & (index < n_sequences)
    given = tl.minimum(tl.maximum(tl.load(cu_seqlens_ptr + index, inner, 0), 0), n_tokens).to(tl.int32)
    return tl.where(index < n_sequences, given, n_tokens)


@triton.jit
def _find(cu_seqlens_ptr, slot, n_sequences, n_tokens, QUERIES: tl.constexpr):
    """A slot's sequence, as its first token and its end, and the slot's first query.

    Sequence `i` has the slots from `start // QUERIES + i` on. That is enough for every length, so the host needs
    to know none of them, and it leaves at most one slot of each sequence idle.
    """
    if cu_seqlens_ptr is None:
        length = n_tokens // n_sequences
        slots = tl.cdiv(length, QUERIES)
        start = slot // slots * length
        end, first = start + length, start + slot % slots * QUERIES
    else:
        low, high = 0, n_sequences
        while high - low > 1:
            middle = (low + high) // 2
            reached = _boundary(cu_seqlens_ptr, middle, n_sequences, n_tokens) // QUERIES + middle <= slot
            low, high = tl.where(reached, middle, low), tl.where(reached, high, middle)
        start = _boundary(cu_seqlens_ptr, low, n_sequences, n_tokens)
        end = _boundary(cu_seqlens_ptr, low + 1, n_sequences, n_tokens)
        first = start + tl.minimum(slot - start // QUERIES - low, tl.cdiv(n_tokens, QUERIES)) * QUERIES
    return start, end, first


@triton.jit
def _turn(heads, together):
    """This program's slot and head.

    Heads go `together` at a time through all the slots, so that the programs in flight share their keys in L2.
    Late queries have the most keys. They go first, so that the launch ends on short programs.
    """
    slots = tl.num_programs(0) // heads
    lowest, within = tl.program_id(0) // (slots * together) * together, tl.program_id(0) % (slots * together)
    width = tl.minimum(heads - lowest, together)
    return slots - 1 - within // width, lowest + within % width


@triton.jit
def _attend(
    state, query, keys, values, head, first, low, high, end, dim, scale,
    KEYS: tl.constexpr, TMA: tl.constexpr, DIAGONAL: tl.constexpr,
):  # fmt: skip
    top, total, result = state
    for token in range(low, high, KEYS):
        key = _load(keys, token, head, end, dim, KEYS, query.shape[1], TMA)
        scores = tl.dot(query, key.T)
        tokens = token + tl.arange(0, KEYS)
        if DIAGONAL:
            scores = tl.where(tokens[None, :] <= first + tl.arange(0, query.shape[0])[:, None], scores, float("-inf"))
        raised = tl.maximum(top, tl.max(scores, 1) * scale)
        weights, decay = tl.exp2(scores * scale - raised[:, None]), tl.exp2(top - raised)
        top, total = raised, total * decay + tl.sum(weights, 1)
        result *= decay[:, None]
        value = _load(values, token, head, end, dim, KEYS, query.shape[1], TMA)
        if DIAGONAL and TMA:
            # A weight of 0 would not stop a NaN of the next sequence from reaching this one.
            value = tl.where(tokens[:, None] < end, value, 0.0)
        result = tl.dot(weights.to(value.dtype), value, result)
    return top, total, result


@triton.jit(do_not_specialize=["n_sequences", "n_tokens", "heads", "group", "together"])
def attention_forward(
    queries, keys, values, cu_seqlens_ptr, out_ptr, n_sequences, n_tokens, heads, group, together, dim, scale,
    QUERIES: tl.constexpr, KEYS: tl.constexpr, DIM: tl.constexpr, TMA: tl.constexpr,
):  # fmt: skip
    slot, head = _turn(heads, together)
    start, end, first = _find(cu_seqlens_ptr, slot, n_sequences, n_tokens, QUERIES)
    if first < end:
        query = _load(queries, first, head, end, dim, QUERIES, DIM, TMA)
        zeros = tl.zeros((QUERIES,), tl.float32)
        state = zeros - float("inf"), zeros, tl.zeros((QUERIES, DIM), tl.float32)
        shared, last = head // group, tl.minimum(first + QUERIES, end)
        state = _attend(state, query, keys, values, shared, first, start, first, end, dim, scale, KEYS, TMA, False)
        state = _attend(state, query, keys, values, shared, first, first, last, end, dim, scale, KEYS, TMA, True)
        _, total, result = state
        tokens, lanes = first + tl.arange(0, QUERIES)[:, None], tl.arange(0, DIM)[None, :]
        offsets = (tokens.to(tl.int64) * heads + head) * dim + lanes
        tl.store(out_ptr + offsets, result * (1 / total)[:, None], (tokens < end) & (lanes < dim))
