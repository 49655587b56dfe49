import torch
import triton
import triton.language as tl

DOMAIN = {
    "batch": range(1, 65),
    "n_frames": range(1, 4097),
    "hop": range(1, 513),
    "overlap": range(0, 513),
    "dtype": (torch.float32, torch.float16),
}


def inputs(batch=2, n_frames=6, hop=40, overlap=0, dtype=torch.float32):
    return torch.randn(batch, n_frames, hop + overlap, dtype=dtype), torch.rand(hop + overlap), hop


def reference(frames, window, hop):
    batch, n_frames, frame_len = frames.shape
    starts = torch.arange(n_frames, device=frames.device) * hop
    where = (starts[:, None] + torch.arange(frame_len, device=frames.device)).flatten()
    signal = window.new_zeros(batch, (n_frames - 1) * hop + frame_len)
    return signal.index_add(1, where, (frames * window).flatten(1))


@triton.jit
def overlap_add_kernel(frames, window, signal, s_b, s_f, s_t, frame_len, signal_len, hop, BLOCK: tl.constexpr):
    frame, b = tl.program_id(0), tl.program_id(1)
    t = tl.arange(0, BLOCK)
    inside = t < frame_len
    samples = tl.load(frames + b * s_b + frame * s_f + t * s_t, inside, 0.0).to(tl.float32)
    samples *= tl.load(window + t, inside, 0.0)

    dest = signal + b * signal_len + frame * hop + t
    tl.atomic_add(dest, samples, inside)


def candidate(frames, window, hop):
    batch, n_frames, frame_len = frames.shape
    signal_len = (n_frames - 1) * hop + frame_len
    signal = torch.zeros(batch, signal_len, dtype=torch.float32, device=frames.device)
    overlap_add_kernel[(n_frames, batch)](
        frames, window.contiguous(), signal, *frames.stride(), frame_len, signal_len, hop,
        BLOCK=triton.next_power_of_2(frame_len),
    )
    return signal
