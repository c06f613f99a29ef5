"""Training through FBGEMM's modules. Each step is checked from the state that the last one left."""

import contextlib
import copy
import dataclasses
import io

import pytest
import torch
from fbgemm_gpu.split_embedding_configs import EmbOptimType, SparseType
from fbgemm_gpu.split_table_batched_embeddings_ops_common import BoundsCheckMode, EmbeddingLocation
from fbgemm_gpu.split_table_batched_embeddings_ops_training import (
    ComputeDevice,
    CounterBasedRegularizationDefinition,
    GlobalWeightDecayDefinition,
    SplitTableBatchedEmbeddingBagsCodegen,
    UserEnabledConfigDefinition,
    WeightDecayMode,
)
from hypothesis import given, settings
from hypothesis import strategies as st

import fbgemm_xpu_jit
from benchmarks.inputs import draw_lengths
from benchmarks.tables import dense_tables, training_tables

from .contract import spoiled_copies, strided, unaligned
from .device import DEVICE, assert_same, busy, fbgemm_kernels
from .embeddings import MEAN, NONE, SUM, assert_close, look_up, make_batch
from .optimizers import Optimizer, stored

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*marked as.*EXPERIMENTAL")

SGD, ROWWISE, ADAM = EmbOptimType.EXACT_SGD, EmbOptimType.EXACT_ROWWISE_ADAGRAD, EmbOptimType.ADAM
FP32, FP16, BF16 = SparseType.FP32, SparseType.FP16, SparseType.BF16
SHAPES = [(30, 8), (7, 132), (200, 36)]
OPTIMIZERS = {
    **{
        name.lower(): Optimizer(EmbOptimType[name])
        for name in (
            "EXACT_SGD",
            "EXACT_ADAGRAD",
            "EXACT_ROWWISE_ADAGRAD",
            "ADAM",
            "LAMB",
            "PARTIAL_ROWWISE_ADAM",
            "PARTIAL_ROWWISE_LAMB",
            "LARS_SGD",
        )
    },
    "l2": Optimizer(ROWWISE, weight_decay_mode=WeightDecayMode.L2),
    "decoupled": Optimizer(ROWWISE, weight_decay_mode=WeightDecayMode.DECOUPLE),
    "max_norm": Optimizer(ROWWISE, weight_decay_mode=WeightDecayMode.L2, max_norm=4.0),
    "clipping": Optimizer(SGD, gradient_clipping=True),
}
ON_FBGEMM_CPU = "exact_sgd exact_adagrad exact_rowwise_adagrad clipping"


class Trainer:
    """A module beside the reference."""

    def __init__(self, shapes=SHAPES, optimizer=None, device=DEVICE, **options):
        self.optimizer, self.device, self.steps = optimizer or Optimizer(), device, 0
        options = {"stochastic_rounding": False} | dataclasses.asdict(self.optimizer) | options
        self.module = training_tables(shapes, device, **options)
        for table in self.module.split_embedding_weights():
            table.copy_(torch.randn(table.shape))
        self.rows = [shapes[table][0] for table in self.module.feature_table_map]

    def batch(self, *arguments, **options):
        return make_batch(self.rows, *arguments, **options)

    def used_rows(self, batch, table):
        features = zip(self.module.feature_table_map, batch.features(), strict=True)
        ids = torch.cat([batch.ids[each[0] : each[-1]] for own, each in features if own == table])
        return ids[ids >= 0].unique().long()

    def check_step(self, batch, layout=lambda grad: grad):
        tables = [[each.cpu().double() for each in table] for table in stored(self.module)]
        leaves = [table[0].clone().requires_grad_() for table in tables]
        by_feature = [leaves[table] for table in self.module.feature_table_map]
        expected = look_up(by_feature, batch, self.module.pooling_mode)
        ids, offsets, weights = batch.arguments(self.device)
        weights = weights if weights is None else weights.requires_grad_()
        result = self.module(ids, offsets, weights, **batch.options)
        assert_close(result, expected)

        grad = torch.randn(result.shape).to(result.dtype)
        result.backward(layout(grad.to(self.device)))
        limit = self.optimizer.max_gradient if self.optimizer.gradient_clipping else torch.inf
        expected.backward(grad.double().clamp(-limit, limit))
        if weights is not None:
            assert_close(weights.grad, batch.weights.grad)
        self.steps += 1
        for number, (table, actual) in enumerate(zip(tables, stored(self.module), strict=True)):
            self.update(table, self.used_rows(batch, number), leaves[number].grad)
            for pair in zip(actual, table, strict=True):
                assert_close(*pair)

    def update(self, table, used, grad):
        weight, first, second, counts = [*(each[used] for each in table), None, None, None][:4]
        counts = None if counts is None else counts + 1
        steps = self.steps if counts is None else counts
        stepped = self.optimizer.step(weight, grad[used], first, second, steps)
        for whole, rows in zip(table, [*stepped, counts], strict=False):
            whole[used] = rows

    def check_steps(self, *arguments, **options):
        for _ in range(3):
            self.check_step(self.batch(*arguments, **options))


class TestOptimizers:
    @pytest.mark.parametrize("name", OPTIMIZERS if DEVICE == "cuda" else ON_FBGEMM_CPU.split())
    def test_the_reference_agrees_with_fbgemm(self, name):
        with fbgemm_kernels() as device:
            Trainer(optimizer=OPTIMIZERS[name], device=device).check_steps()

    @pytest.mark.parametrize("precision", [FP32, FP16])
    @pytest.mark.parametrize("name", OPTIMIZERS)
    def test_steps(self, name, precision):
        shapes = [*SHAPES, (5, 260), (3, 2048)]
        Trainer(shapes, OPTIMIZERS[name], weights_precision=precision).check_steps()

    def test_adam_counts_the_steps_of_each_row(self):
        counted = UserEnabledConfigDefinition(use_rowwise_bias_correction=True)
        Trainer(optimizer=Optimizer(ADAM), extra_optimizer_config=counted).check_steps()

    def test_moments_in_bfloat16(self):
        dtypes = {"momentum1": BF16, "momentum2": BF16}
        optimizer = OPTIMIZERS["partial_rowwise_adam"]
        Trainer(optimizer=optimizer, optimizer_state_dtypes=dtypes).check_steps()

    @pytest.mark.parametrize("pooling", [SUM, NONE])
    def test_global_weight_decay_makes_up_for_missed_steps(self, pooling):
        optimizer = Optimizer(ROWWISE, weight_decay=2, weight_decay_mode=WeightDecayMode(5))
        floor = GlobalWeightDecayDefinition(lower_bound=0.5)
        trainer = Trainer([(3, 8)], optimizer, global_weight_decay=floor, pooling_mode=pooling)
        (table,) = trainer.module.split_embedding_weights()
        first = table.cpu().double()

        def step(*ids):
            offsets = torch.arange(len(ids) + 1, device=DEVICE)
            result = trainer.module(torch.tensor(ids, device=DEVICE), offsets)
            result.backward(torch.zeros_like(result))
            return result

        for ids in (0, 1, 2), (0,), (0, 1), (0,), (0,):
            step(*ids)
        seen = first * torch.tensor([[0.75**5], [0.75**5], [0.75 * 0.5]])
        assert_close(step(0, 1, 2), seen)
        assert_close(table, seen * 0.75)

    @pytest.mark.parametrize("name", ["lamb", "partial_rowwise_lamb", "lars_sgd"])
    def test_a_row_without_a_direction_stays(self, name):
        trainer = Trainer(optimizer=dataclasses.replace(OPTIMIZERS[name], weight_decay=0))
        before = trainer.module.weights_dev.cpu()
        (trainer.module(*trainer.batch().arguments(DEVICE)) * 0).sum().backward()
        assert_same(trainer.module.weights_dev, before)

    def test_uses_the_learning_rate_of_the_forward_pass(self):
        module = training_tables([(1, 4)], DEVICE, learning_rate=1)
        module.weights_dev.zero_()
        result = module(*make_batch([1], 1, lengths=torch.tensor([1])).arguments(DEVICE))
        module.set_learning_rate(100)
        result.sum().backward()
        assert module.weights_dev.tolist() == [-1] * 4

    @pytest.mark.parametrize(("start", "change"), [(1, 2**-12), (-1.5, 2**-13), (2**-20, 2**-26)])
    def test_stochastic_rounding_is_unbiased_and_seeded(self, start, change):
        def train(seed):
            torch.manual_seed(seed)
            module = training_tables([(500, 64)], DEVICE, weights_precision=FP16, learning_rate=1)
            module.weights_dev.fill_(start)
            ids = torch.arange(501, device=DEVICE)
            (module(ids[:-1], ids) * -change).sum().backward()
            return module.weights_dev.cpu().double().view(500, 64) - start

        moved = train(0)
        assert len(moved.unique()) == 2
        assert moved.mean() / change == pytest.approx(1, abs=0.05)
        assert moved.std(dim=0).min() > 0 and moved.std(dim=1).median() > 0
        assert torch.equal(moved, train(0)) and not torch.equal(moved, train(1))


@st.composite
def lookups(draw):
    pooling = draw(st.sampled_from([SUM, MEAN, NONE]))
    widths = st.integers(1, 40).map(lambda quads: 4 * quads) | st.sampled_from([256, 516])
    widths = st.just(draw(widths)) if pooling == NONE else widths
    shapes = draw(st.lists(st.tuples(st.integers(1, 700), widths), min_size=1, max_size=4))
    tables = range(len(shapes))
    features = draw(
        st.permutations([*tables, *draw(st.lists(st.sampled_from(tables), max_size=3))])
    )
    ranks = draw(st.integers(1, 3))
    by_rank = st.lists(st.integers(0, 12), min_size=ranks, max_size=ranks)
    variable = st.lists(by_rank, min_size=len(features), max_size=len(features))
    module = {
        "feature_table_map": features,
        "pooling_mode": pooling,
        "weights_precision": draw(st.sampled_from([FP32, FP16])),
        "output_dtype": draw(st.sampled_from([FP32, FP16, BF16])),
    }
    batch = {
        "sizes": draw(st.integers(0, 70) if pooling == NONE else st.integers(0, 70) | variable),
        "longest": draw(st.sampled_from([0, 1, 3, 20])),
        "weighted": pooling != NONE and draw(st.booleans()),
        "dtype": draw(st.sampled_from([torch.int32, torch.int64])),
    }
    return shapes, module, batch


class TestLookups:
    @given(lookups())
    def test_any_lookup(self, lookup):
        shapes, module, batch = lookup
        torch.manual_seed(0)
        trainer = Trainer(shapes, Optimizer(ROWWISE), **module)
        trainer.check_step(trainer.batch(**batch))

    @pytest.mark.parametrize(
        ("pooling", "batch"),
        [(MEAN, {}), (SUM, {"weighted": True}), (SUM, {"sizes": [[2, 0], [1, 3], [4, 4]]})],
    )
    def test_the_reference_agrees_with_fbgemm(self, pooling, batch):
        with fbgemm_kernels() as device:
            trainer = Trainer(SHAPES, Optimizer(ROWWISE), device, pooling_mode=pooling)
            trainer.check_steps(**batch)

    @pytest.mark.parametrize("width", [4, 128, 300])
    def test_very_hot_ids_get_one_update_with_the_same_bits_every_time(self, width):
        trainer = Trainer([(3, width), (2000, width)], Optimizer(ROWWISE), pooling_mode=MEAN)
        lengths = torch.tensor([400_000 // width, 0, 257, 1, 3000, 256, 2, 700])
        batch, twin = trainer.batch(4, lengths=lengths), copy.deepcopy(trainer)
        for each in trainer, twin:
            torch.manual_seed(1)
            each.check_step(batch)
        assert torch.equal(trainer.module.weights_dev, twin.module.weights_dev)

    @pytest.mark.parametrize("width", [8, 128, 516])
    @pytest.mark.parametrize(("lengths", "mean"), [("skewed", 6), ("uniform", 0.5), ("fixed", 3)])
    def test_batches_that_fill_the_device(self, lengths, mean, width):
        trainer = Trainer([(300_000, 4), (900, width)], Optimizer(ROWWISE), pooling_mode=MEAN)
        lengths = draw_lengths(12_000, lengths, mean)
        trainer.check_step(trainer.batch(6000, weighted=True, lengths=lengths))

    @pytest.mark.parametrize("pooling", [SUM, NONE])
    @pytest.mark.parametrize("heavy", [0, 45, 99])
    def test_one_of_many_features_has_most_ids(self, heavy, pooling):
        trainer = Trainer([(50, 4)] * 100, Optimizer(SGD), pooling_mode=pooling)
        lengths = torch.randint(2, (100, 300))
        lengths[heavy], lengths[70] = torch.randint(2000, (300,)), 0
        trainer.check_step(trainer.batch(300, lengths=lengths.flatten()))

    def test_many_features_and_rows(self):
        trainer = Trainer([(4000 + 50 * table, 4) for table in range(70)])
        trainer.check_step(trainer.batch(40))

    def test_pruned_ids_name_no_row(self):
        trainer = Trainer(pooling_mode=MEAN)
        batch = trainer.batch(20, weighted=True)
        batch.ids[::3] = -1
        trainer.check_step(batch)

    @pytest.mark.parametrize(
        "layout",
        [strided, unaligned, lambda grad: torch.cat([grad, grad], 1)[:, grad.shape[1] :]],
    )
    def test_any_layout_of_the_gradient(self, layout):
        trainer = Trainer()
        trainer.check_step(trainer.batch(weighted=True), layout)

    def test_a_gradient_that_is_one_row_repeated(self):
        module = training_tables([(1, 4)], DEVICE, learning_rate=1)
        module.weights_dev.zero_()
        result = module(*make_batch([1], 2, lengths=torch.tensor([1, 2])).arguments(DEVICE))
        result.backward(torch.arange(4.0, device=DEVICE).expand(2, 4))
        assert module.weights_dev.tolist() == [0, -3, -6, -9]

    def test_only_the_chosen_features_give_sample_weights_a_gradient(self):
        trainer = Trainer()
        batch = trainer.batch(weighted=True, lengths=torch.full((15,), 2))
        ids, offsets, weights = batch.arguments(DEVICE)
        wanted = torch.tensor([1, 0, 1], dtype=torch.int32, device=DEVICE)
        trainer.module(ids, offsets, weights.requires_grad_(), wanted).sum().backward()
        assert (weights.grad != 0).tolist() == [True] * 10 + [False] * 10 + [True] * 10

    def test_modules_share_a_given_variable_batch_output(self):
        trainers = [Trainer([(9, 4)]), Trainer([(9, 8)])]
        batches = [each.batch([[1, 2]], lengths=torch.tensor([1, 1, 1])) for each in trainers]
        before = [each.module.weights_dev.cpu().double().view(9, -1) for each in trainers]
        output = torch.empty(36, device=DEVICE)
        for trainer, batch, places in zip(trainers, batches, [(0, 12), (4, 20)], strict=True):
            places = torch.tensor(places, device=DEVICE)[:, None]
            options = batch.options | {"vbe_output": output, "vbe_output_offsets": places}
            output = trainer.module(*batch.arguments(DEVICE), **options)
        one, other = (table[each.ids] for table, each in zip(before, batches, strict=True))
        assert_close(output, torch.cat([one[0], other[0], *one[1:], *other[1:]]))
        output.sum().backward()
        for trainer, batch, table in zip(trainers, batches, before, strict=True):
            uses = torch.bincount(batch.ids, minlength=9)[:, None]
            assert_close(trainer.module.weights_dev.view(9, -1), table - 0.125 * uses)

    def test_mean_pooling_rounds_its_division_correctly(self):
        module = training_tables([(2, 256)], DEVICE, pooling_mode=MEAN)
        table = torch.stack([torch.randn(256), torch.zeros(256)])
        module.split_embedding_weights()[0].copy_(table)
        ids, offsets = torch.tensor([0, *[1] * 6]), torch.tensor([0, 7])
        assert_same(module(ids.to(DEVICE), offsets.to(DEVICE)), table[:1] / torch.full((256,), 7))

    @pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
    def test_without_gradients(self, mode):
        trainer = Trainer()
        arguments = trainer.batch().arguments(DEVICE)
        with mode():
            result = trainer.module(*arguments)
        assert not result.requires_grad and torch.equal(result, trainer.module(*arguments))

    @pytest.mark.parametrize("dynamic", [False, True])
    def test_compiles_whole(self, dynamic):
        torch.compiler.reset()
        trainer = Trainer(optimizer=Optimizer(SGD))
        backend = "inductor" if DEVICE == "cuda" else "aot_eager"
        trainer.module.compile(fullgraph=True, dynamic=dynamic, backend=backend)
        trainer.check_steps(lengths=torch.arange(15) % 4, weighted=True)

    @pytest.mark.streams
    def test_a_step_does_not_wait_for_the_device(self):
        trainer = Trainer(optimizer=Optimizer(SGD))
        ids, offsets, _ = trainer.batch().arguments(DEVICE)
        grad = torch.ones(5, trainer.module.total_D, device=DEVICE)
        trainer.module(ids, offsets).backward(grad)
        with busy(stream := torch.accelerator.current_stream()):
            trainer.module(ids, offsets).backward(grad)
            assert not stream.query()

    @pytest.mark.two_devices
    def test_runs_on_the_device_of_its_tables(self):
        Trainer(optimizer=Optimizer(ROWWISE), device="xpu:1").check_steps(weighted=True)

    @pytest.mark.large
    @pytest.mark.parametrize("precision", [FP32, FP16])
    def test_the_last_rows_of_large_tables(self, precision):
        rows = 2**25 + 3  # past 2^32 elements
        module = training_tables(
            [(rows, 128), (5, 128)], DEVICE, learning_rate=1, weights_precision=precision
        )
        large, small = module.split_embedding_weights()
        module.weights_dev.zero_()
        large[-1], small[-1] = 3, 5
        result = module(torch.tensor([rows - 1, 4], device=DEVICE), torch.arange(3, device=DEVICE))
        assert result.tolist() == [[3] * 128 + [5] * 128]
        result.sum().backward()
        assert large[-1].tolist() == [2] * 128 and small[-1].tolist() == [4] * 128
        assert not large[:-1].any()


class TestGradients:
    """The dense module, and the optimizer NONE."""

    @settings(max_examples=25)
    @given(lookups())
    def test_dense(self, lookup):
        shapes, options, batch = lookup
        torch.manual_seed(0)
        module = dense_tables(shapes, DEVICE, **options)
        features = options["feature_table_map"]
        batch = make_batch([shapes[table][0] for table in features], **batch)
        leaves = [table[0].cpu().double().requires_grad_() for table in stored(module)]
        expected = look_up([leaves[table] for table in features], batch, module.pooling_mode)
        result = module(*batch.arguments(DEVICE), **batch.options)
        assert_close(result, expected)
        grad = torch.randn(result.shape).to(result.dtype)
        result.backward(grad.to(DEVICE))
        expected.backward(grad.double())
        assert_close(module.weights.grad, torch.cat([each.grad.flatten() for each in leaves]))

    def sparse_gradient(self, device, pooling, surplus=0):
        optimizer = Optimizer(EmbOptimType.NONE)
        trainer = Trainer([(50, 12), (9, 12)], optimizer, device, pooling_mode=pooling)
        batch, weights = trainer.batch(30), trainer.module.weights_dev
        distinct = sum(len(trainer.used_rows(batch, table)) for table in range(2))
        result = trainer.module(*batch.arguments(device), total_unique_indices=distinct + surplus)
        result.backward(result.detach())
        fbgemm_xpu_jit.check()
        leaf = weights.detach().cpu().double().requires_grad_()
        expected = look_up(leaf.split([50, 9]), batch, pooling)
        expected.backward(expected.detach())
        assert weights.grad.is_sparse and weights.grad._nnz() == distinct + surplus
        assert_close(weights.grad.to_dense(), leaf.grad)

    @pytest.mark.parametrize("pooling", [SUM, MEAN, NONE])
    @pytest.mark.parametrize("surplus", [0, 3])
    def test_sparse(self, pooling, surplus):
        self.sparse_gradient(DEVICE, pooling, surplus)

    def test_too_few_distinct_ids_are_reported(self):
        with pytest.raises(RuntimeError, match="_embedding_sparse_gradient"):
            self.sparse_gradient(DEVICE, SUM, -1)


class TestState:
    @pytest.mark.parametrize("name", ["exact_rowwise_adagrad", "adam"])
    def test_a_saved_state_dict_resumes_with_the_same_bits(self, name):
        trainer, resumed = (Trainer(optimizer=OPTIMIZERS[name]) for _ in range(2))
        trainer.check_steps()
        torch.save(trainer.module.state_dict(), file := io.BytesIO())
        resumed.module.load_state_dict(torch.load(io.BytesIO(file.getvalue()), map_location="cpu"))
        batch = trainer.batch()
        for each in trainer, resumed:
            each.module(*batch.arguments(DEVICE)).square().sum().backward()
        assert torch.equal(resumed.module.weights_dev, trainer.module.weights_dev)

    def test_training_moves_between_fbgemm_and_ours(self):
        ours = Trainer(optimizer=Optimizer(ROWWISE))
        ours.check_steps()
        with fbgemm_kernels() as device:
            theirs = Trainer(optimizer=Optimizer(ROWWISE), device=device)
            for source, target in zip(stored(ours.module), stored(theirs.module), strict=True):
                torch._foreach_copy_(target, source)
            theirs.check_steps()
        theirs.module.to(DEVICE)
        theirs.device = DEVICE
        theirs.check_steps()


class TestBadInput:
    def step(self, module, ids, offsets, weights):
        """Returns whether a fault was reported. One in the forward pass does not end the step."""
        faults = []

        @contextlib.contextmanager
        def recorded():
            try:
                yield
                fbgemm_xpu_jit.check()
            except RuntimeError as fault:
                assert str(fault).startswith("fbgemm::_embedding_")
                faults.append(fault)

        with recorded():
            result = module(ids, offsets, weights)
        with recorded():
            result.backward(torch.ones(result.shape).to(DEVICE))
        return bool(faults)

    @pytest.mark.parametrize("features", [[0, 1, 2], [2, 0, 1, 0]])
    def test_a_bad_id_touches_no_other_table(self, features):
        trainer = Trainer(feature_table_map=features, bounds_check_mode=BoundsCheckMode.NONE)
        before = trainer.module.weights_dev.cpu()
        offsets = torch.arange(len(features) + 1, device=DEVICE)
        for ids in trainer.rows, [-2] * len(features), [2**32] * len(features):
            result = trainer.module(torch.tensor(ids, device=DEVICE), offsets)
            with pytest.raises(RuntimeError, match="_embedding_lookup: "):
                fbgemm_xpu_jit.check()
            result.sum().backward()
            with pytest.raises(RuntimeError, match="_embedding_update: "):
                fbgemm_xpu_jit.check()
            assert not result.any()
        assert_same(trainer.module.weights_dev, before)

    @pytest.mark.parametrize("pooling", [MEAN, NONE])
    def test_kernels_stay_within_their_tensors(self, pooling):
        options = {"bounds_check_mode": BoundsCheckMode.NONE, "pooling_mode": pooling}
        trainer = Trainer([(30, 8), (7, 8), (9, 8), (5, 8)], Optimizer(ROWWISE), **options)
        module = trainer.module
        ids, offsets, weights = trainer.batch(20, weighted=pooling != NONE).arguments(DEVICE)
        weights = weights if weights is None else weights.requires_grad_()
        layout = module.weights_offsets, module.hash_size_cumsum, module.momentum1_offsets
        for tensor in ids, offsets, *layout, *[module.D_offsets] * (pooling != NONE):
            good, reported = tensor.cpu(), 0
            for spoiled in spoiled_copies(good):
                tensor.copy_(spoiled)
                reported += self.step(module, ids, offsets, weights)
            tensor.copy_(good)
            assert reported

    @pytest.mark.parametrize("feature", [1, 40, 99])
    def test_a_feature_out_of_order_is_reported_among_many(self, feature):
        options = {"bounds_check_mode": BoundsCheckMode.NONE, "pooling_mode": NONE}
        module = training_tables([(1, 4)] * 100, DEVICE, **options)
        offsets = torch.arange(101) * 2
        offsets[feature] += 3
        module(torch.zeros(200, dtype=torch.int64, device=DEVICE), offsets.to(DEVICE))
        with pytest.raises(RuntimeError, match="_embedding_lookup: "):
            fbgemm_xpu_jit.check()

    def test_ids_that_change_before_the_backward_pass_are_refused(self):
        trainer = Trainer()
        ids, offsets, _ = trainer.batch().arguments(DEVICE)
        result = trainer.module(ids, offsets)
        ids.zero_()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            result.sum().backward()

    @pytest.mark.parametrize(
        ("options", "batch", "message"),
        [
            (
                {"weights_precision": SparseType.INT8, "cache_precision": FP32},
                {},
                "weights to have dtype Half or Float",
            ),
            ({"output_dtype": SparseType.INT8}, {}, "output_dtype to be"),
            (
                {"pooling_mode": NONE},
                {"weighted": True},
                "no indice_weights with pooling_mode NONE",
            ),
        ],
    )
    def test_unsupported_settings_are_named(self, options, batch, message):
        module = training_tables([(5, 8)], DEVICE, **options)
        with pytest.raises(RuntimeError, match=message):
            module(*make_batch([5], **batch).arguments(DEVICE))

    def test_widths_are_multiples_of_four(self):
        with pytest.raises(RuntimeError, match="multiples of 4, got max_D 6"):
            dense_tables([(5, 6)], DEVICE)(*make_batch([5]).arguments(DEVICE))

    @pytest.mark.emulator
    @pytest.mark.parametrize("location", ["MANAGED", "MANAGED_CACHING"])
    @pytest.mark.parametrize("enforce_hbm", [False, True])
    def test_managed_memory_is_named(self, location, enforce_hbm):
        specs = [(5, 8, EmbeddingLocation[location], ComputeDevice.CUDA)]
        options = {"device": DEVICE, "enforce_hbm": enforce_hbm, "cache_sets": 1}
        with pytest.raises(NotImplementedError, match="managed memory and the row cache"):
            module = SplitTableBatchedEmbeddingBagsCodegen(specs, **options)
            module(*make_batch([5]).arguments(DEVICE))

    @pytest.mark.emulator
    def test_counter_based_decay_is_named(self):
        optimizer = Optimizer(ROWWISE, weight_decay_mode=WeightDecayMode.COUNTER)
        definition = CounterBasedRegularizationDefinition()
        with pytest.raises(NotImplementedError, match="COUNTER and COWCLIP"):
            Trainer(optimizer=optimizer, counter_based_regularization=definition).check_steps()
