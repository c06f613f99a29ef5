"""Small TorchRec models, and seeded batches for them."""

import torch
from torchrec import (
    EmbeddingBagCollection,
    EmbeddingBagConfig,
    EmbeddingCollection,
    EmbeddingConfig,
    KeyedJaggedTensor,
    PoolingType,
)
from torchrec.datasets.utils import Batch
from torchrec.models.dlrm import DLRM, DLRMTrain

from benchmarks.inputs import draw_ids

# Each table's rows and features. Batches list the features in another order.
TABLES = {"users": (41, ["user"]), "goods": (300, ["item", "history"]), "sites": (7, ["site"])}
ROWS = {feature: rows for rows, features in TABLES.values() for feature in features}
KEYS = ["site", "history", "user", "item"]
WIDTH, DENSE, SIZE = 32, 3, 12


class Sequences(torch.nn.Module):
    """Scores each id on its own. It returns what `DLRMTrain` does."""

    def __init__(self):
        super().__init__()
        tables = [
            EmbeddingConfig(rows, WIDTH, name, feature_names=features)
            for name, (rows, features) in TABLES.items()
        ]
        self.tables, self.score = EmbeddingCollection(tables), torch.nn.Linear(WIDTH, 1)

    def forward(self, batch):
        lists = self.tables(batch.sparse_features)
        rows = []
        for key in KEYS:  # sharded inference leaves the offsets beside their table
            values, offsets = lists[key].values(), lists[key].offsets().to(batch.labels.device)
            rows.append(torch.ops.fbgemm.jagged_to_padded_dense(values, [offsets], [4]))
        logits = self.score(torch.cat(rows, dim=1)).tanh().cumsum(1).mean((1, 2))  # order counts
        loss = (logits - batch.labels).square().mean()
        return loss, (loss.detach(), logits.detach(), batch.labels)


def dlrm(kind):
    tables = [
        EmbeddingBagConfig(rows, WIDTH, name, feature_names=features)
        for name, (rows, features) in TABLES.items()
    ]
    if kind == "mean":
        tables[0].pooling = PoolingType.MEAN
    bags = EmbeddingBagCollection(tables, is_weighted=kind == "weighted")
    return DLRMTrain(DLRM(bags, DENSE, [WIDTH], [8, 1]))


def new_model(kind):
    """On the CPU. The kinds are "sums", "mean", "weighted", "variable" and "sequences"."""
    torch.manual_seed(0)
    return Sequences() if kind == "sequences" else dlrm(kind)


def tables_of(model):
    """The path of its embedding module."""
    sequences = isinstance(model, Sequences)
    return "tables" if sequences else "model.sparse_arch.embedding_bag_collection"


def new_batch(kind, seed, compact=False):
    """Samples of the kind "variable" share bags. A `compact` batch lists each of those once."""
    torch.manual_seed(seed)
    sizes = torch.randint(1, SIZE, (4,)).tolist() if kind == "variable" else [SIZE] * 4
    bags = [
        [draw_ids(ROWS[key], length, "cpu", zipf=True) for length in torch.randint(5, (size,))]
        for key, size in zip(KEYS, sizes, strict=True)
    ]
    chosen, options = torch.stack([torch.randperm(SIZE) % size for size in sizes]), {}
    if compact and kind == "variable":
        options["stride_per_key_per_rank"] = [[size] for size in sizes]
        options["inverse_indices"] = KEYS, chosen
    else:
        bags = [[own[i] for i in each] for own, each in zip(bags, chosen, strict=True)]
    bags = [bag for own in bags for bag in own]
    ids, lengths = torch.cat(bags), torch.tensor(list(map(len, bags)))
    weights = torch.rand(len(ids)) if kind == "weighted" else None
    features = KeyedJaggedTensor(KEYS, ids, weights, lengths, **options)
    return Batch(torch.randn(SIZE, DENSE), features, torch.randint(2, (SIZE,)))
