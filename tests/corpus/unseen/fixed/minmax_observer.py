import torch
import triton
import triton.language as tl

DOMAIN = {
    "out_channels": range(1, 2**15 + 1),
    "in_channels": range(1, 2**14 + 1),
    "dtype": (torch.float32, torch.float16),
}


def inputs(out_channels=8, in_channels=96, dtype=torch.float32):
    return (torch.randn(out_channels, in_channels, dtype=dtype),)


def reference(weight):
    return weight.float().amin(dim=1), weight.float().amax(dim=1)


@triton.heuristics({"TILE_WIDTH": lambda args: min(1024, triton.next_power_of_2(args["num_columns"]))})
@triton.jit
def _per_channel_range_kernel(
    weight_pointer,
    minimum_pointer,
    maximum_pointer,
    num_columns,
    weight_row_stride,
    weight_column_stride,
    TILE_WIDTH: tl.constexpr,
):
    channel_index = tl.program_id(axis=0)
    weight_pointer += channel_index * weight_row_stride

    running_minimum = tl.full((TILE_WIDTH,), float("inf"), tl.float32)
    running_maximum = tl.full((TILE_WIDTH,), float("-inf"), tl.float32)
    for tile_start in range(0, num_columns, TILE_WIDTH):
        column_indices = tile_start + tl.arange(0, TILE_WIDTH)
        in_range = column_indices < num_columns
        tile = tl.load(weight_pointer + column_indices * weight_column_stride, mask=in_range, other=0.0)
        tile = tile.to(tl.float32)
        running_minimum = tl.minimum(running_minimum, tl.where(in_range, tile, float("inf")))
        running_maximum = tl.maximum(running_maximum, tl.where(in_range, tile, float("-inf")))

    tl.store(minimum_pointer + channel_index, tl.min(running_minimum, axis=0))
    tl.store(maximum_pointer + channel_index, tl.max(running_maximum, axis=0))


def candidate(weight):
    num_channels, num_columns = weight.shape
    minimum = torch.empty(num_channels, dtype=torch.float32, device=weight.device)
    maximum = torch.empty_like(minimum)
    _per_channel_range_kernel[(num_channels,)](
        weight_pointer=weight,
        minimum_pointer=minimum,
        maximum_pointer=maximum,
        num_columns=num_columns,
        weight_row_stride=weight.stride(0),
        weight_column_stride=weight.stride(1),
    )
    return minimum, maximum
