"""Every layout of features gives the same store, and a fault in one is named."""

import base64
import gzip
import json
import pickle
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.samples import flat, regions_of, tsv_line, write, write_h5, write_tsv
from vqafast.data.dataset import Dataset
from vqafast.data.features.halves import as_halves
from vqafast.data.prepare import prepare
from vqafast.errors import VqaError

IDS = 581_929, 9, 42
FIXED = {key: regions_of(key, 36, 2048) for key in IDS}
ADAPTIVE = {
    key: regions_of(key, count, 2048) for key, count in zip(IDS, (10, 100, 37), strict=True)
}
SIZE = 640, 480


def boxes_of(regions):
    return np.ascontiguousarray(regions[:, :4] * np.float32(400))


def shares_of(regions):
    return np.tile(boxes_of(regions) / np.float32(SIZE * 2), 2)[:, :6]


def coco(key):
    return f"COCO_train2014_{key:012}"


def dump(path, value, protocol=2):
    path.write_bytes(pickle.dumps(value, protocol))
    return path


def text_of(*fields):
    texts = [base64.b64encode(one).decode() if np.ndim(one) else str(one) for one in fields]
    return "\t".join(texts) + "\r\n"


def bottom_up_lines(images):
    return [text_of(key, *SIZE, len(one), boxes_of(one), one) for key, one in images.items()]


def bottom_up(folder, images):
    (folder / "a.tsv").write_text("".join(bottom_up_lines(images)), newline="")
    return folder / "a.tsv"


def zipped_shards(folder, images):
    with zipfile.ZipFile(folder / "trainval.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("trainval/README.md", "Features")
        for number, line in enumerate(bottom_up_lines(images)):
            archive.writestr(f"trainval/karpathy_train.tsv.{number}", line)
    return folder / "trainval.zip"


def gzipped_with_header(folder, images):
    header = "\ufeffimage_id\timage_w\timage_h\tnum_boxes\tboxes\tfeatures\n\n"
    content = gzip.compress((header + "".join(bottom_up_lines(images))).encode(), 1)
    (folder / "features.gz").write_bytes(content)
    return folder / "features.gz"


def lxmert(folder, images):
    with (folder / "train2014_obj36.tsv").open("w") as file:
        for key, one in images.items():
            labels = np.arange(len(one)), np.ones(len(one), np.float32)
            file.write(text_of(coco(key), *SIZE[::-1], *labels * 2, len(one), boxes_of(one), one))
    return folder / "train2014_obj36.tsv"


def three_datasets(join, images):
    parts = {"image_features": np.asarray, "image_bb": boxes_of, "spatial_features": shares_of}
    return {name: join([part(one) for one in images]) for name, part in parts.items()}


def hengyuan(folder, images, ending="imgid2idx"):
    for name, keys in {"train36": IDS[:2], "val36": IDS[2:]}.items():
        write_h5(folder / f"{name}.hdf5", **three_datasets(np.stack, list(map(images.get, keys))))
        dump(folder / f"{name}_{ending}.pkl", {key: row for row, key in enumerate(keys)}, 0)
    return sorted(folder.glob("*.hdf5"))


def gge(folder, images):
    hengyuan(folder, images, "imgid2img")
    return folder


def css_maps_elsewhere(folder, images):
    files = hengyuan(folder, images, "imgid2img")
    (folder / "util").mkdir()
    maps = [path.rename(folder / "util" / path.name) for path in sorted(folder.glob("*.pkl"))]
    return [*maps[::-1], *files]


def rmlvqa(folder, images):
    rows = {str(key): row for row, key in reversed(list(enumerate(images)))}
    arrays = three_datasets(np.stack, images.values())
    return [write_h5(folder / "trainval36.h5", **arrays), write(folder / "ids.json", rows)]


def lmh_hdf5(folder, images):
    dump(
        folder / "trainval36_imgid2idx.pkl", {np.int64(key): row for row, key in enumerate(images)}
    )
    missed = np.zeros((36, 2048), np.float32)
    return write_h5(folder / "trainval36.hdf5", image_features=[*images.values(), missed])


def ban(folder, images):
    ends = np.cumsum([len(one) for one in images.values()], dtype=np.int32)
    dump(folder / "train_imgid2idx.pkl", {key: row for row, key in enumerate(images)})
    arrays = three_datasets(np.concatenate, images.values())
    return write_h5(folder / "train.hdf5", pos_boxes=np.stack([[0, *ends[:-1]], ends], 1), **arrays)


def zero_padded_columns(folder, images):
    padded = [np.pad(one, [(0, 100 - len(one)), (0, 0)]) for one in images.values()]
    return write_h5(
        folder / "genome-trainval.h5",
        features=[one.T for one in padded],
        boxes=[boxes_of(one).T for one in padded],
        ids=list(images),
        widths=[SIZE[0]] * 3,
        heights=[SIZE[1]] * 3,
    )


def per_image(save):
    def layout(folder, images):
        for key, regions in images.items():
            save(folder, key, regions)
        return folder

    layout.__name__ = save.__name__
    return layout


@per_image
def lmh_bin(folder, key, regions):
    regions.tofile(folder / f"{key}.bin")


@per_image
def block(folder, key, regions):
    arrays = {"pooled_feat": regions, "rois": boxes_of(regions)}
    arrays["norm_rois"] = shares_of(regions)[:, :4]
    tensors = {name: torch.tensor(array) for name, array in arrays.items()}
    torch.save(tensors, folder / f"{coco(key)}.jpg.pth", _use_new_zipfile_serialization=False)


@per_image
def css(folder, key, regions):
    torch.save({"image_feature": torch.tensor(regions)}, folder / f"{key}.pth")


@per_image
def arrays_saved_by_torch(folder, key, regions):
    torch.save({"image_feature": regions, "image_id": np.int64(key)}, folder / f"{key}.pth")


@per_image
def openvqa(folder, key, regions):
    (folder / "train2014").mkdir(exist_ok=True)
    path = folder / "train2014" / f"{coco(key)}.jpg.npz"
    np.savez(path, x=regions.T, bbox=boxes_of(regions), image_w=SIZE[0], image_h=SIZE[1])


@per_image
def milvlg(folder, key, regions):
    more = {"image_w": SIZE[0], "image_h": SIZE[1], "num_bbox": len(regions), "info": {"a": 1}}
    np.savez(folder / f"{coco(key)}.npz", x=regions, bbox=boxes_of(regions), **more)


@per_image
def transposed_without_boxes(folder, key, regions):
    np.savez(folder / f"{key}.npz", x=regions.T)


@per_image
def mmf(folder, key, regions):
    np.save(folder / f"{coco(key)}.npy", regions)
    info = {"bbox": boxes_of(regions), "num_boxes": len(regions), "objects": np.arange(3)}
    np.save(folder / f"{coco(key)}_info.npy", info | {"image_width": 640, "image_height": 480})


@per_image
def old_mmf(folder, key, regions):
    np.save(folder / f"{coco(key)}.npy", {"image_feat": regions})


def zipped_files(folder, images):
    (folder / "feats").mkdir()
    mmf(folder / "feats", images)
    return shutil.make_archive(folder / "feats", "zip", folder, "feats")


def prepared(folder, features, keys=IDS, out="out", **options):
    records = [flat(number, image=key) for number, key in enumerate([*keys, keys[0]])]
    files = write(folder / "a.json", records[:-1]), write(folder / "b.json", records[-1:])
    return prepare(*files, features, folder / out, **options), Dataset(folder / out)


@pytest.fixture
def raw(tmp_path):
    (tmp_path / "raw").mkdir()
    return tmp_path / "raw"


WITHOUT_BOXES = lmh_hdf5, lmh_bin, css, arrays_saved_by_torch, transposed_without_boxes, old_mmf
ALWAYS_FIXED = bottom_up, hengyuan, gge, css_maps_elsewhere, rmlvqa, lmh_hdf5, lmh_bin
LAYOUTS = {
    *(*WITHOUT_BOXES, *ALWAYS_FIXED, zipped_shards, gzipped_with_header, lxmert, ban),
    *(zero_padded_columns, block, openvqa, milvlg, mmf, zipped_files),
}


@pytest.mark.parametrize("layout", sorted(LAYOUTS, key=lambda layout: layout.__name__))
def test_each_layout_gives_each_question_its_regions(tmp_path, raw, layout):
    images = FIXED if layout in ALWAYS_FIXED else ADAPTIVE
    summary, dataset = prepared(tmp_path, layout(raw, images))
    store = dataset.features
    assert (summary.images, summary.damaged_images) == (3, [])
    for position, regions in zip(dataset.split("train").image, images.values(), strict=True):
        np.testing.assert_array_equal(store.values[store.rows_of(position)], regions.astype("f2"))
        if layout in WITHOUT_BOXES:
            assert store.boxes(position) is store.image_size(position) is None
        else:
            np.testing.assert_array_equal(store.boxes(position), boxes_of(regions))
            assert store.image_size(position) == SIZE


def test_halves_round_as_numpy_does():
    every_half = np.arange(0x7C00, dtype=np.uint16).view(np.float16).astype(np.float32)
    ties = (every_half[1:] + every_half[:-1]) / 2
    near = [np.nextafter(ties, np.float32(side)) for side in (0, np.inf)]
    sizes = np.concatenate([every_half, ties, *near, np.float32([1e-44, 65_519.99])])
    for values in (sizes, np.stack([sizes, -sizes]).T):
        assert as_halves(values).tobytes() == values.astype(np.float16).tobytes()
    for value in (65_520, -np.inf, np.nan):
        assert as_halves(np.append(sizes, np.float32(value))) is None


def test_rows_across_the_readers_blocks(tmp_path, raw):
    _, dataset = prepared(tmp_path, write_tsv(raw / "a.tsv", range(50), count=36, width=2048), [1])
    expected = np.concatenate([regions_of(key, 36, 2048) for key in range(50)]).astype("f2")
    np.testing.assert_array_equal(dataset.features.values, expected)


# The third cut leaves valid base64 that holds whole regions, only narrower ones.
@pytest.mark.parametrize("cut", [7, 100, 66])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_truncated_row_is_replaced_by_its_duplicate_and_never_padded(tmp_path, cut, is_first):
    lines = [tsv_line(key, regions_of(key)) for key in (1, 2)]
    lines.insert(0 if is_first else 2, tsv_line(3, regions_of(3))[:-cut] + "\n")
    (tsv := tmp_path / "a.tsv").write_text("".join(lines))
    with pytest.raises(VqaError, match=rf"a\.tsv, line {1 if is_first else 3}: .*truncated"):
        prepared(tmp_path, tsv, [1, 3])
    summary, _ = prepared(tmp_path, tsv, [1, 2], "unneeded")
    assert (summary.images, len(summary.damaged_images)) == (2, 1)
    summary, dataset = prepared(tmp_path, [tsv, write_tsv(tmp_path / "b.tsv", [3])], [1, 3])
    assert (summary.repaired_images, summary.damaged_images) == (1, [])
    np.testing.assert_array_equal(dataset.features.values[-3:], regions_of(3).astype("f2"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (None, "no image ids inside"),
        ({1: 0, 2: 1, 3: 2, 4: 3}, "1 ids point outside its 3 rows (ids 4)"),
        ({1: 0, 2: 1}, "names 2 images for 3 rows"),
        ({1: 0, 2: 1, 3: 1}, "2 ids share a row (ids 2, 3)"),
        ({1: "a"}, "is not an id map"),
        ({1, 2, 3}, "neither features nor an id map"),
    ],
)
def test_an_id_map_must_fit(tmp_path, rows, message):
    if rows:
        dump(tmp_path / "train36_imgid2idx.pkl", rows)
    features = write_h5(tmp_path / "train36.hdf5", image_features=np.ones((3, 2, 8)))
    with pytest.raises(VqaError, match=re.escape(message)):
        prepared(tmp_path, features, [1])


def test_two_id_maps_that_disagree_are_refused(tmp_path, raw):
    files = hengyuan(raw, FIXED)
    dump(raw / "train36_imgid2img.pkl", {IDS[1]: 0, IDS[0]: 1})
    with pytest.raises(VqaError, match="differ, and each could be its own"):
        prepared(tmp_path, files)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["1.pth", "1.npy", "1.npz", "a_imgid2idx.pkl"])
def test_no_file_runs_code(tmp_path, raw, name):
    trap = {"features": Touches(tmp_path / "ran")}
    savers = {
        ".pth": lambda path: torch.save(trap, path),
        ".npy": lambda path: np.save(path, trap),
        ".npz": lambda path: np.savez(path, x=trap),
        ".pkl": lambda path: (dump(path, trap), write_h5(raw / "a.h5", features=np.ones((1, 8)))),
    }
    savers[Path(name).suffix](raw / name)
    with pytest.raises(VqaError, match=name):
        prepared(tmp_path, raw, [1])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("layout", [lmh_bin, css, openvqa, mmf])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_cut_file_is_named(tmp_path, raw, layout, share):
    layout(raw, FIXED)
    path = min(raw.rglob("*42.*"))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(VqaError, match=f"1 images are damaged.*{path.name}"):
        prepared(tmp_path, raw)


def test_a_picture_never_gets_a_namesakes_features(tmp_path, raw):
    np.save(raw / "scan.npy", regions_of(1))
    with pytest.raises(VqaError, match="a/scan and b/scan would both get"):
        prepared(tmp_path, raw, ["a/scan", "b/scan"])


@pytest.fixture
def sharing(tmp_path, raw):
    """`second` and `third` use the store in `first`."""
    prepared(raw, write_tsv(tmp_path / "a.tsv", IDS), out="first")
    prepared(raw, raw / "first", IDS[1:], "second")
    summary, _ = prepared(raw, raw / "second", IDS[2:], "third")
    assert summary.shared_features == str(raw / "first/features")
    assert not (raw / "second/features").exists() and not (raw / "third/features").exists()
    return raw


def test_a_sharing_dataset_may_move_alone_or_with_its_store(tmp_path, sharing):
    alone = Dataset((sharing / "second").rename(tmp_path / "alone"))
    assert alone.features.folder == sharing / "first/features"
    together = Dataset(sharing.rename(tmp_path / "moved") / "third")
    (position,) = together.split("train").image
    store = together.features
    np.testing.assert_array_equal(
        store.values[store.rows_of(position)], regions_of(42).astype("f2")
    )


def test_a_moved_store_is_named_and_can_be_linked(sharing):
    moved = (sharing / "first").rename(sharing / "elsewhere")
    with pytest.raises(VqaError, match=r"first/features no longer holds .* link those to"):
        _ = Dataset(sharing / "second").features
    (sharing / "second/features").symlink_to(moved / "features")
    assert len(Dataset(sharing / "second").features.images) == 3


def test_a_store_that_was_prepared_again_is_used_only_if_it_is_the_same(tmp_path, sharing):
    def again(tsv):
        shutil.rmtree(sharing / "first")
        prepared(sharing, tsv, out="first")
        return Dataset(sharing / "second").features

    assert len(again(tmp_path / "a.tsv").images) == 3
    (tmp_path / "b.tsv").write_text("".join(tsv_line(key, 2 * regions_of(key)) for key in IDS))
    with pytest.raises(VqaError, match="now holds other features"):
        again(tmp_path / "b.tsv")


def test_a_dataset_of_format_version_1_opens_whole_and_can_be_shared(tmp_path):
    old = Dataset(Path(__file__).parent / "data/version1_dataset")
    assert json.loads((old.folder / "dataset.json").read_text())["format_version"] == 1
    assert old.questions("train") == ["What is it?", "How many cats?"]
    assert old.split("train").image.tolist() == [1, 0] and old.has_answers("test")
    assert old.references("train").answer_texts == ["Cat", "2", "two", "3"]
    assert len(old.word_vectors) == len(old.vocabulary.words) == 8
    assert old.features.values.shape == (5, 8) and old.features.boxes(0) is None
    _, new = prepared(tmp_path, old.folder, [1, 2])
    np.testing.assert_array_equal(new.features.values, old.features.values)


def test_a_dataset_of_format_version_2_opens_whole():
    stored = Dataset(Path(__file__).parent / "data/version2_dataset")
    assert json.loads((stored.folder / "dataset.json").read_text())["format_version"] == 2
    assert stored.questions("train") == ["What is it?", "How many cats?"]
    assert stored.split("test").image.tolist() == [1] and stored.question_ids("test") == [3]
    regions = np.concatenate([regions_of(1), regions_of(2)]).astype(np.float16)
    np.testing.assert_array_equal(stored.features.values, regions)
    np.testing.assert_array_equal(stored.features.boxes(1), np.ones((3, 4)))
    assert tuple(stored.features.image_size(0)) == (640, 480)


@pytest.mark.parametrize("place", [37, 300, 3000])
def test_a_damaged_zip_is_named(tmp_path, place):
    path = tmp_path / "features.zip"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(write_tsv(tmp_path / "a.tsv", [1, 2], width=500), "a.tsv")
    content = bytearray(path.read_bytes())
    content[place : place + 8] = b"\xff" * 8
    path.write_bytes(content)
    with pytest.raises(VqaError, match=r"features\.zip"):
        prepared(tmp_path, path, [1, 2])
