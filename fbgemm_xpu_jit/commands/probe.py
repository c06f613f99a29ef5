"""The doctor's checks that run foreign code. It runs this file as a script, for one check."""

import json
import sys
import time


def fbgemm() -> str:
    import fbgemm_gpu

    return f"{fbgemm_gpu.__version__}, imports with this torch"


def devices() -> str:
    import torch

    found = list(map(torch.xpu.get_device_properties, range(torch.xpu.device_count())))
    if not found:
        raise RuntimeError("torch finds no Intel GPU.")
    return "\n".join(
        f"xpu:{index} {each.name}, {each.total_memory >> 30} GiB, driver {each.driver_version}"
        for index, each in enumerate(found)
    )


def kernel() -> str:
    import torch

    import fbgemm_xpu_jit

    started = time.monotonic()
    inverse = torch.ops.fbgemm.invert_permute(torch.tensor([1, 2, 0], device="xpu")).tolist()
    fbgemm_xpu_jit.check()
    if inverse != [2, 0, 1]:
        raise RuntimeError(f"invert_permute([1, 2, 0]) gave {inverse}, not [2, 0, 1].")
    return f"invert_permute is right; its first call took {time.monotonic() - started:.2f} s"


if __name__ == "__main__":
    sys.path[:] = json.loads(sys.argv[2])  # the doctor's packages, not this folder's modules
    try:
        print(json.dumps({"detail": globals()[sys.argv[1]]()}))
    except Exception as error:
        known = vars(error)  # of a SetupError, whose package may be what failed to import
        detail = str(known.get("cause", error))
        print(json.dumps({"detail": detail, **known}, default=str))
        sys.exit(1)
