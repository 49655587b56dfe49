import torch
import triton
import triton.language as tl

DOMAIN = {
    "batch": range(1, 513),
    "num_padded": range(0, 64),
    "num_slots": range(1, 2049),
    "dim": range(1, 4097),
    "dstate": (16, 64, 128),
}
PAD_SLOT_ID = -1


def valid(batch, num_padded, **_):
    return num_padded <= batch


def inputs(batch=4, num_padded=0, num_slots=6, dim=24, dstate=16):
    """The last num_padded requests only fill the batch up to a captured graph's size, and read out as zero."""
    slot_ids = torch.randint(0, num_slots, (batch,), dtype=torch.int32)
    slot_ids[batch - num_padded :] = PAD_SLOT_ID
    return torch.randn(num_slots, dim, dstate), torch.randn(batch, dstate), slot_ids


def reference(state_cache, C, slot_ids):
    y = (state_cache[slot_ids.long().clamp_min(0)] * C[:, None, :]).sum(dim=-1)
    return torch.where((slot_ids != PAD_SLOT_ID)[:, None], y, 0.0)


@triton.heuristics({"DSTATE": lambda args: args["C_ptr"].shape[-1]})
@triton.jit
def _state_readout_kernel(
    state_ptr,
    C_ptr,
    slot_ids_ptr,
    y_ptr,
    num_slots,
    dim,
    stride_state_slot,
    stride_state_dim,
    stride_state_dstate,
    BLOCK_M: tl.constexpr,
    DSTATE: tl.constexpr,
):
    pid_m = tl.program_id(axis=0)
    req_idx = tl.program_id(axis=1)
    slot = tl.load(slot_ids_ptr + req_idx).to(tl.int64)
    if (slot < 0) | (slot >= num_slots):
        # The request holds no slot.
        return

    offs_m = pid_m * BLOCK_M + tl.arange(0, BLOCK_M)
    offs_n = tl.arange(0, DSTATE)
    state_ptr += slot * stride_state_slot
    state = tl.load(
        state_ptr + offs_m[:, None] * stride_state_dim + offs_n[None, :] * stride_state_dstate,
        mask=offs_m[:, None] < dim,
        other=0.0,
    )
    C = tl.load(C_ptr + req_idx * DSTATE + offs_n)
    tl.store(y_ptr + req_idx * dim + offs_m, tl.sum(state * C[None, :], axis=1), mask=offs_m < dim)


def candidate(state_cache, C, slot_ids):
    num_slots, dim, _ = state_cache.shape
    batch = slot_ids.shape[0]
    y = state_cache.new_zeros((batch, dim))
    grid = lambda META: (triton.cdiv(dim, META["BLOCK_M"]), batch)
    _state_readout_kernel[grid](
        state_cache, C.contiguous(), slot_ids.contiguous(), y, num_slots, dim, *state_cache.stride(), BLOCK_M=16
    )
    return y
