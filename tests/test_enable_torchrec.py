"""What `enable_torchrec` changes, what it refuses, and the example that uses it."""

import re
import sys

import pytest
import torch
from torchrec import EmbeddingBagCollection, EmbeddingBagConfig
from torchrec.distributed.embeddingbag import EmbeddingBagCollectionSharder
from torchrec.distributed.planner import EmbeddingShardingPlanner, Topology
from torchrec.distributed.planner.types import PlannerError
from torchrec.modules.fused_embedding_modules import fuse_embedding_optimizer

import fbgemm_xpu_jit

from .checkouts import SCALE, without_kernel
from .device import DEVICE, assert_same
from .models import new_batch, new_model, tables_of
from .processes import finish, python, start

pytestmark = pytest.mark.emulator

TORCHRUN = (
    *(sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"),
    *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
)


def plan(device, rows=(10**6, 3 * 10**6, 100), memory=1 << 30):
    tables = [EmbeddingBagConfig(n, 64, f"t{n}", feature_names=[f"f{n}"]) for n in rows]
    model = EmbeddingBagCollection(tables, device=torch.device("meta"))
    planner = EmbeddingShardingPlanner(Topology(2, device, hbm_cap=memory))
    return re.sub("[ -]+", " ", str(planner.plan(model, [EmbeddingBagCollectionSharder()])))


def test_plans_are_those_for_cuda_and_others_stay_as_they_were():
    check = """
        from tests.test_enable_torchrec import fbgemm_xpu_jit, plan
        plans = plan("cpu"), plan("cuda")
        fbgemm_xpu_jit.enable_torchrec()
        assert (plan("cpu"), plan("cuda")) == plans
        assert plan("xpu") == plans[1].replace("cuda", "xpu") and "rank:1/xpu:1" in plan("xpu")
        """
    python(check)


def test_a_table_that_needs_managed_memory_gets_no_plan():
    fbgemm_xpu_jit.enable_torchrec()
    assert "uvm" in plan("cuda", rows=[10**7])
    with pytest.raises(PlannerError):
        plan("xpu", rows=[10**7])


def test_a_torchrec_that_does_not_fit_is_refused_and_left_alone():
    output = python(
        """
        import inspect, pytest, fbgemm_xpu_jit, torchrec.version
        from torchrec.distributed import sharding_plan, utils

        def show_refusal(*change):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(*change)
                with pytest.raises(fbgemm_xpu_jit.SetupError) as refusal:
                    fbgemm_xpu_jit.enable_torchrec()
            print(refusal.value)
            assert sharding_plan.placement("xpu", 1, 2) == "rank:1/xpu"

        read = inspect.getsource
        show_refusal(torchrec.version, "__version__", "1.10.0")
        show_refusal(utils, "get_device_type", lambda: "cpu")
        show_refusal(inspect, "getsource", lambda module: "" if module is utils else read(module))
        fbgemm_xpu_jit.enable_torchrec()
        fbgemm_xpu_jit.enable_torchrec()
        assert sharding_plan.placement("xpu", 1, 2) == "rank:1/xpu:1"
        """
    )
    assert "TorchRec 1.10.0 cannot be adapted: it is neither 1.8 nor 1.9" in output
    assert "something has replaced torchrec.distributed.utils.get_device_type" in output
    assert "nothing in torchrec.distributed.utils matches" in output
    assert output.count("Fix: Run `pip install --no-deps torchrec==") == 3


def test_a_fused_collection_trains_without_sharding():
    fbgemm_xpu_jit.enable_torchrec()
    whole, batch = new_model("mean"), new_batch("mean", 0)
    model = fuse_embedding_optimizer(
        new_model("mean").to(DEVICE), torch.optim.SGD, {"lr": 0.5}, torch.device(DEVICE)
    )
    model.load_state_dict(whole.state_dict())
    model(batch.to(DEVICE))[0].backward()
    whole(batch)[0].backward()
    fused, tables = (each.get_submodule(tables_of(whole)) for each in (model, whole))
    torch.optim.SGD(tables.parameters(), lr=0.5).step()
    assert_same(dict(fused.state_dict()), dict(tables.state_dict()), 1e-6)


@pytest.mark.parametrize("launcher", [(sys.executable,), TORCHRUN], ids=["alone", "torchrun"])
def test_the_example_learns(launcher):
    command = *launcher, "examples/dlrm.py", "--steps=50", "--batch-size=256"
    output = finish(start(*command, FBGEMM_XPU_JIT_EMULATE=None, GLOO_SOCKET_IFNAME="lo"))
    assert f"with {1 + (launcher is TORCHRUN)} rank(s) on the emulator" in output
    figures = re.findall(r"loss (\S+), AUC (\S+), [\d,]+ samples/s", output)
    (first_loss, _), *_, (last_loss, auc) = (map(float, each) for each in figures)
    assert len(figures) == 5 and last_loss < first_loss and auc > 0.77


def test_ranks_that_start_on_an_empty_cache_build_once(checkout):
    command = *TORCHRUN, "--no-python", sys.executable, "-c", f"{SCALE}assert scaled() == 3"
    output = finish(start(*command, cwd=without_kernel(checkout)))
    assert output.count("scaled") == 2 and re.findall("building (.*)", output) == ["scale"]


def test_the_benchmark_of_the_sparse_part_trains_every_table():
    python(
        """
        from benchmarks.cases.model import Lookup, sparse_part
        case = sparse_part(Lookup(3, 4, 2, 16, rows=50))
        tables, *_ = arguments = case.arguments("xpu")
        (result,) = case.result(arguments, case.prepared(arguments))
        assert result.shape == (4, 48)
        assert all((each != 0.01).any() for each in tables.split_embedding_weights())
        """
    )
