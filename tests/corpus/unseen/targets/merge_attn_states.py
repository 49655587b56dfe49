import torch
import triton
import triton.language as tl

DOMAIN = {
    "num_tokens": range(1, 2**15 + 1),
    "num_heads": range(1, 65),
    "head_size": (32, 64, 80, 96, 128, 256),
    "dtype": (torch.float32, torch.float16),
}


def inputs(num_tokens=5, num_heads=4, head_size=80, dtype=torch.float32):
    prefix_output = torch.randn(num_tokens, num_heads, head_size, dtype=dtype)
    suffix_output = torch.randn(num_tokens, num_heads, head_size, dtype=dtype)
    return prefix_output, torch.randn(num_heads, num_tokens), suffix_output, torch.randn(num_heads, num_tokens)


def reference(prefix_output, prefix_lse, suffix_output, suffix_lse):
    share = torch.stack((prefix_lse.T, suffix_lse.T)).softmax(dim=0)[..., None]
    merged = share[0] * prefix_output.float() + share[1] * suffix_output.float()
    return merged.to(prefix_output.dtype)


@triton.jit
def merge_states_kernel(
    merged_ptr,  # [num_tokens, num_heads, head_size]
    prefix_ptr,  # [num_tokens, num_heads, head_size]
    prefix_lse_ptr,  # [num_heads, num_tokens]
    suffix_ptr,  # [num_tokens, num_heads, head_size]
    suffix_lse_ptr,  # [num_heads, num_tokens]
    HEAD_SIZE: tl.constexpr,
    HEAD_SIZE_PADDED: tl.constexpr,
):
    token_idx = tl.program_id(0)
    head_idx = tl.program_id(1)
    lse_offset = head_idx * tl.num_programs(0) + token_idx
    prefix_lse = tl.load(prefix_lse_ptr + lse_offset)
    suffix_lse = tl.load(suffix_lse_ptr + lse_offset)

    prefix_mass = tl.exp(prefix_lse)
    suffix_mass = tl.exp(suffix_lse)
    total_mass = prefix_mass + suffix_mass

    dims = tl.arange(0, HEAD_SIZE_PADDED)
    dim_mask = dims < HEAD_SIZE
    offsets = (token_idx * tl.num_programs(1) + head_idx) * HEAD_SIZE + dims
    prefix = tl.load(prefix_ptr + offsets, mask=dim_mask).to(tl.float32)
    suffix = tl.load(suffix_ptr + offsets, mask=dim_mask).to(tl.float32)
    merged = prefix * (prefix_mass / total_mass) + suffix * (suffix_mass / total_mass)
    tl.store(merged_ptr + offsets, merged, mask=dim_mask)


def candidate(
    prefix_output: torch.Tensor,
    prefix_lse: torch.Tensor,
    suffix_output: torch.Tensor,
    suffix_lse: torch.Tensor,
) -> torch.Tensor:
    num_tokens, num_heads, head_size = prefix_output.shape
    merged = prefix_output.new_empty(prefix_output.shape)
    merge_states_kernel[(num_tokens, num_heads)](
        merged,
        prefix_output.contiguous(),
        prefix_lse.contiguous(),
        suffix_output.contiguous(),
        suffix_lse.contiguous(),
        head_size,
        triton.next_power_of_2(head_size),
    )
    return merged
