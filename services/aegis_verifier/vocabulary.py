"""The words that a patch may add. Anything else it may use only if the original's kernels or wrappers do."""

import re

IMPORTS = frozenset(
    "math torch triton triton.language triton.language.extra.libdevice triton.language.extra.cuda.libdevice".split()
)
BUILTINS = frozenset(
    """abs all any bool dict divmod enumerate float int isinstance len list max min range reversed round sorted sum
    tuple zip""".split()
)

# Of triton.language, and of a value in a kernel. None of them leads out of the kernel, refuses an input, or makes a
# promise that the interpreter cannot check.
LANGUAGE = frozenset(
    """abs add advance arange argmax argmin associative_scan atomic_add atomic_and atomic_cas atomic_max atomic_min
    atomic_or atomic_xchg atomic_xor broadcast broadcast_to cast cat cdiv ceil clamp constexpr cos cumprod cumsum
    debug_barrier div_rn dot dtype element_ty erf exp exp2 expand_dims fdiv flip float32 float64 floor fma full int1
    int16 int32 int64 int8 interleave join load log log2 make_block_ptr math max max_constancy max_contiguous maximum
    min minimum multiple_of num_programs numel permute program_id range ravel reduce reshape rsqrt shape sigmoid sin
    softmax sort split sqrt sqrt_rn static_range store sum swizzle2d T to trans type uint16 uint32 uint64 uint8 umulhi
    where zeros zeros_like""".split()
)
LIBDEVICE = ("triton.language.extra.libdevice", "triton.language.extra.cuda.libdevice")

# In a wrapper: sizes, allocation, copies, and adding up a kernel's partial results.
FUNCTIONS = frozenset(
    [
        *(f"triton.{name}" for name in "autotune cdiv Config heuristics jit next_power_of_2".split()),
        *(f"math.{name}" for name in "ceil e floor gcd inf log log2 pi prod sqrt".split()),
        *(f"torch.{name}" for name in "empty empty_like empty_strided full full_like ones ones_like".split()),
        *(f"torch.{name}" for name in "amax amin clone sum zeros zeros_like".split()),
        *(f"torch.{name}" for name in "contiguous_format finfo iinfo preserve_format Tensor".split()),
        *(f"torch.{name}" for name in "bool float float32 float64 int8 int16 int32 int64 long uint8".split()),
    ]
)
METHODS = frozenset(
    """amax amin clone contiguous copy_ detach device dim dtype element_size expand expand_as fill_ flatten float get
    int is_contiguous is_floating_point itemsize kwargs long max min narrow ndim new_empty new_empty_strided new_full
    new_ones new_zeros num_stages num_warps numel permute reshape reshape_as save_for_backward saved_tensors shape
    size squeeze stride sum T t to transpose type_as unsqueeze view view_as zero_""".split()
)

NARROW_FLOAT = re.compile(r"b?float16|float8\w*|half")
