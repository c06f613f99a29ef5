"""Two real ranks on loopback. They outlive a test, because each takes seconds to start."""

import loky
import torch
import torch.distributed as dist

import fbgemm_xpu_jit

from .device import EMULATED

RANKS = 2


def _join(rank, meeting_place):
    fbgemm_xpu_jit.enable_torchrec()
    torch.set_num_threads(1)
    torch.xpu.set_device(rank)
    backend = "cpu:gloo,xpu:gloo" if EMULATED else "cpu:gloo,xpu:xccl"
    dist.init_process_group(backend, meeting_place.as_uri(), rank=rank, world_size=RANKS)


class Ranks:
    def __init__(self, new_folder):
        self.new_folder, self.processes = new_folder, []

    def __call__(self, function, *arguments):
        """What each rank returns."""
        if not self.processes:
            meeting_place, loopback = self.new_folder() / "store", {"GLOO_SOCKET_IFNAME": "lo"}
            self.processes = [
                loky.ProcessPoolExecutor(
                    1, initializer=_join, initargs=(rank, meeting_place), env=loopback
                )
                for rank in range(RANKS)
            ]
        calls = [process.submit(function, *arguments) for process in self.processes]
        try:
            for call in loky.as_completed(calls, timeout=600):
                call.result()
        except BaseException:
            self.stop()  # the other rank may be waiting in a collective
            raise
        return [call.result() for call in calls]

    def stop(self):
        while self.processes:
            self.processes.pop().shutdown(kill_workers=True)
