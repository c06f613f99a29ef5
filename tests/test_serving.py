"""Quantized TorchRec models serve on one device and on two, as the same rows do in plain torch."""

import copy

import pytest
import torch
from torchrec.distributed.planner import ParameterConstraints
from torchrec.inference.modules import quantize_inference_model, shard_quant_model
from torchrec.quant.embedding_modules import quant_prep_enable_quant_state_dict_split_scale_bias

import fbgemm_xpu_jit

from .device import DEVICE, assert_same
from .models import TABLES, new_batch, new_model, tables_of
from .quantized import from_n_bit, to_n_bit

pytestmark = pytest.mark.two_devices

BITS = {torch.int8: 8, torch.quint4x2: 4}


def trained(kind):
    model = new_model(kind).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for step in range(3):
        optimizer.zero_grad()
        model(new_batch(kind, step).to(DEVICE))[0].backward()
        optimizer.step()
    return model


def rounded(model, bits):
    """A copy on the CPU, whose rows have only the values that quantizing leaves."""
    model = copy.deepcopy(model).cpu()
    for table in model.get_submodule(tables_of(model)).parameters():
        table.data = from_n_bit(to_n_bit(table.data, bits), bits)
    return model


def assert_serves(model, reference, kind):
    for seed in range(10, 13):
        batch = new_batch(kind, seed)
        with torch.inference_mode():
            _, (_, logits, _) = model(batch.to(DEVICE))
            assert logits.device.type == DEVICE
            assert_same(logits, reference(batch)[1][1], 1e-5)


@pytest.mark.parametrize("dtype", BITS, ids=BITS.values())
@pytest.mark.parametrize("kind", ["sums", "weighted", "sequences"])
class TestQuantized:
    @pytest.fixture
    def models(self, kind, dtype):
        fbgemm_xpu_jit.enable_torchrec()
        reference = rounded(model := trained(kind), BITS[dtype])
        quant_prep_enable_quant_state_dict_split_scale_bias(model.get_submodule(tables_of(model)))
        return quantize_inference_model(model, quantization_dtype=dtype), reference

    def test_on_one_device(self, models, kind):
        assert_serves(*models, kind)

    @pytest.mark.parametrize("sharding", ["table_wise", "row_wise", "column_wise"])
    def test_on_two_devices(self, models, kind, sharding):
        model, reference = models
        constraints = {name: ParameterConstraints([sharding], min_partition=16) for name in TABLES}
        weights = {name: each for name, each in model.state_dict().items() if ".tbes." not in name}
        model, _ = shard_quant_model(model, 2, DEVICE, DEVICE, constraints=constraints)
        model.load_state_dict(weights, strict=False)
        tables = model.get_submodule(tables_of(model)).tbes
        assert {str(each.weights_dev.device) for each in tables} == {"xpu:0", "xpu:1"}
        assert_serves(model, reference, kind)
