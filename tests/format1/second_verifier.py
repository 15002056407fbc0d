"""A second verifier, written from docs/format.md alone. It shares no code with pacbound, and must never do so."""

import base64
import hashlib
import math
import re
from statistics import NormalDist

import numpy as np
from constriction import stream

MODELS, PROJECTORS = {1: "linear", 5: "mlp"}, {0: "kron-product", 1: "kron-sum"}
HIDDEN, MOST_ENTRIES = 128, 2**28


def verify(certificate, x, y):
    """Returns the problems, and the count of errors unless a problem stopped the checks. No problems means it holds.

    For `digits`, x and y are scikit-learn's 1,797 rows. A certificate out of scope raises NotImplementedError.
    """
    try:
        check_header(certificate)
        inputs, labels, classes, facts = read_data(certificate, np.asarray(x), np.asarray(y))
        scores = logits(certificate, read_message(certificate, facts), inputs, classes)
        wrong = (scores.argmax(axis=1) != labels) | ~np.isfinite(scores.max(axis=1))
        problems = [*claim_problems(certificate, wrong), *class_problems(certificate, wrong, labels, classes)]
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        return [str(error) if type(error) is ValueError else f"the certificate is malformed: {error!r}"], None
    return problems, int(wrong.sum())


def require(condition, problem):
    if not condition:
        raise ValueError(problem)


def cover(condition, what):
    if not condition:
        raise NotImplementedError(f"This verifier does not cover {what}.")


def differences(claimed, found, path=""):
    if isinstance(found, dict) and isinstance(claimed, dict) and found:
        for key, value in found.items():
            yield from differences(claimed[key], value, f"{path}.{key}")
    elif isinstance(found, list) and isinstance(claimed, list) and len(found) == len(claimed):
        for i, value in enumerate(found):
            yield from differences(claimed[i], value, f"{path}[{i}]")
    elif not (math.isclose(claimed, found, rel_tol=1e-12, abs_tol=1e-12) if type(found) is float else claimed == found):
        yield f"{path[1:]} is {claimed}, but should be {found}"


def require_fields(certificate, found):
    require(not (problems := "; ".join(differences(certificate, found))), problems)


def check_header(certificate):
    dataset, version = certificate["dataset"], certificate["format_version"]
    cover(version in (1, 2) and certificate.get("loss", "zero-one") == "zero-one", "this format or loss")
    cover(certificate.get("prior") is None and certificate["setting"] == "scratch", "priors")
    cover(not certificate.get("claims") and not certificate.get("disagreement"), "further claims")
    require(0 < certificate.get("delta_share", 1) <= 1, "delta_share is not a share")
    cover(certificate["model"] in MODELS.values(), f"the model {certificate['model']}")
    cover(certificate["projector"] in PROJECTORS.values(), f"the projector {certificate['projector']}")
    cover(dataset["kind"] == "arrays" or (dataset["kind"], dataset["name"]) == ("builtin", "digits"), "this data")
    cover(not any(map(dataset["options"].get, ("label", "group", "prior_fraction"))), "label, group or prior_fraction")
    require(version == dataset.get("format_version", 1), "format_version differs from the dataset's")
    require(0 < certificate["delta"] < 1, "delta is not between 0 and 1")


class Stream:
    def __init__(self, seed, purpose):
        digest = hashlib.sha256(f"{seed}/{purpose}".encode()).digest()
        self.words = np.random.PCG64(int.from_bytes(digest[:16], "big")).random_raw

    def uniform(self, count):
        return ((self.words(count) >> 12) + 0.5) / 2**52

    def normal(self, rows, columns):
        return np.fromiter(map(NormalDist().inv_cdf, self.uniform(rows * columns)), float).reshape(rows, columns)

    def permutation(self, count):
        low = count.bit_length()
        keys = self.words(count) >> low << low | np.arange(count, dtype=np.uint64)
        return (np.sort(keys) % 2**low).astype(int)

    def orthonormal(self, rows, columns):
        q, r = np.linalg.qr(self.normal(columns, rows).T)
        return q * np.sign(np.diag(r))


def read_data(certificate, x, y):
    """Returns the certified inputs, their class indices, the number of classes and the facts to pay for."""
    options, builtin = certificate["dataset"]["options"], certificate["dataset"]["kind"] == "builtin"
    x, y = digits(x, y) if builtin else arrays(x, y)
    names = np.array([label_name(label) for label in y.tolist()])
    declared = [label_name(name) for name in options.get("classes") or (range(10) if builtin else ())]
    textual = not declared and y.dtype.kind == "U"
    rows, whole = listed_rows(x, names, options)
    held = left_out_count(names[rows], textual) if textual or x.dtype != np.uint8 else 0
    classes, facts = (declared, []) if declared else find_classes(names[rows[:held]] if textual else y[rows])
    require(2 <= len(classes) == len(set(classes)), "there must be two or more different classes")
    index = {name: i for i, name in enumerate(classes)}
    x, labels = controlled(x, np.array([index.get(name, -1) for name in names]), len(classes), options)
    x, preparation = (x, None) if x.dtype == np.uint8 else scaled_columns(x, rows[:held])
    certified = np.sort(rows[held:])
    found = describe(x, labels, rows[:held], certified, whole) | {"classes": classes, "preparation": preparation}
    require_fields(certificate, {"dataset": found, "n": len(certified)})
    return x[certified], labels[certified], len(classes), facts


def describe(x, labels, left_out, certified, whole):
    rows = (x[i].tobytes() + labels[i].astype("<i8").tobytes() for i in (*left_out, *certified))
    digests = [hashlib.sha256(row).digest() for row in rows]
    n, commonest = len(certified), int(np.bincount(labels[certified] + 1)[1:].max(initial=0))
    found = {"sha256": hashlib.sha256(b"".join(sorted(digests) if n == whole else digests)).hexdigest()}
    found |= {"repeats": len(set(digests[:-n])) + n - len(set(digests)), "majority_error": 1 - commonest / n}
    return found | {"input_shape": list(x.shape[1:]), "input_dtype": x.dtype.name}


def digits(pixels, labels):
    require(pixels.shape == (1797, 64) and labels.shape == (1797,), "digits has 1,797 rows of 64 pixels")
    rows = np.sort(Stream(0, "digits").permutation(1797)[:1437])
    return (255 * pixels[rows].astype(int) // 16).astype(np.uint8).reshape(-1, 1, 8, 8), labels[rows]


def arrays(x, y):
    cover(x.ndim <= 4 if x.dtype == np.uint8 else x.dtype.kind == "f" and x.ndim <= 2, f"{x.dtype} of shape {x.shape}")
    cover(y.ndim == 1 and y.dtype.kind in "iuU", "labels other than a vector of integers or text")
    require(len(x) == len(y) > 0 and np.isfinite(x).all(), "the inputs must be finite, with one label each")
    if x.ndim == 4 and x.shape[3] in (1, 3, 4) and x.shape[1] not in (1, 3, 4):
        return x.transpose(0, 3, 1, 2), y
    return x[:, None] if x.ndim in (1, 3) else x, y


def label_name(label):
    name = re.sub(r"^(-?\d+)\.0+$", r"\1", str(label).strip())
    return name.lower() if name.lower() in ("true", "false") else name


def listed_rows(x, names, options):
    rows = np.arange(len(x))
    if options.get("duplicates") == "drop":
        rows = np.sort(list({(x[i].tobytes(), names[i]): i for i in reversed(rows)}.values()))
    size = options.get("train_size")
    require(size is None or 0 < size <= len(rows), "train_size is not between 1 and the number of rows")
    return rows[Stream(0, "split").permutation(len(rows))][:size], len(rows)


def left_out_count(names, textual):
    held = min(max(30, round(0.03 * len(names))), 1000, len(names) // 2)
    require(held > 0, "there are too few rows to leave any out")
    while textual and held < len(names) // 4 and ((seen := len(set(names[:held]))) == 1 or 10 * seen > held):
        held = min(10 * seen if seen > 1 else 2 * held, len(names) // 4)
    return held


def find_classes(labels):
    if labels.dtype.kind == "U":
        names = sorted(set(labels.tolist()))
        numeric = all(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", name) for name in names)
        return sorted(names, key=float if numeric else str), []
    lowest, count = int(labels.min()), int(labels.max()) - int(labels.min()) + 1
    require(count <= min(100_000, max(len(labels), 1000)) and abs(lowest) < 2**31, "the labels are too large")
    return [str(lowest + i) for i in range(count)], [2 * lowest if lowest >= 0 else -2 * lowest - 1, count]


def controlled(x, labels, classes, options):
    if options.get("shuffle_labels"):
        labels = (classes * Stream(0, "random labels/train").uniform(len(x))).astype(int)
    if options.get("shuffle_pixels"):
        require(x.ndim == 4, "shuffle_pixels needs images")
        order = Stream(0, "pixels").permutation(x.shape[2] * x.shape[3])
        x = x.reshape(*x.shape[:2], -1)[:, :, order].reshape(x.shape)
    return x, labels


def scaled_columns(x, left_out):
    x = x.astype(float)
    scales = [fitted_scale(column) for column in x[left_out[: 2**24 // x.shape[1]]].T]
    low, high, centre, spread = np.array([list(scale.values()) for scale in scales]).T
    return ((x.clip(low, high) - centre) / spread).astype("<f4"), {"numeric": x.shape[1], "scales": scales}


def fitted_scale(column):
    v, q = np.sort(column), len(column)
    a, b = v[q // 100], v[q - 1 - q // 100]
    a, b = (v[0], v[-1]) if a == b else (a, b)
    low, high = float(a - (b - a) / 2), float(b + (b - a) / 2)
    centre = math.fsum(v.clip(low, high) / q)
    spread = math.sqrt(math.fsum((v.clip(low, high) - centre) ** 2 / q))
    return {"low": low, "high": high, "centre": centre, "spread": spread if spread and a != b else 1.0}


class Reader:
    def __init__(self, message):
        bits = "".join(f"{byte:08b}" for byte in base64.b64decode(message["base64"], validate=True))
        self.bits, self.at = bits[: message["bits"]], 0
        require(2 <= message["bits"] <= 2**24 and 0 <= len(bits) - message["bits"] < 8, "the message's length is wrong")
        require("1" not in bits[message["bits"] :], "the message is padded with other bits than zeros")
        require(hashlib.sha256(self.bits.encode()).hexdigest() == message["sha256"], "the message's checksum is wrong")

    def take(self, count):
        self.at += count
        require(self.at <= len(self.bits), "the message ends within a field")
        return int(self.bits[self.at - count : self.at], 2)

    def golomb(self, order):
        zeros = self.bits.find("1", self.at) - self.at
        require(0 <= zeros <= 47, "a number in the message does not end")
        return self.take(2 * zeros + 1 + order) - 2**order


def read_message(certificate, facts):
    """Returns the coordinates, once the certificate is known to repeat what the message says."""
    reader = Reader(certificate["message"])
    reader.golomb(0)
    require([reader.golomb(1) for _ in facts] == facts, "the message's facts are not those of the data")
    is_tree = not reader.take(1)
    require(not is_tree or reader.golomb(0) == 0, "the message holds no coordinates")
    names = {"model": MODELS.get(reader.golomb(1)), "projector": PROJECTORS.get(reader.golomb(0)), "model_options": {}}
    dim, seed, header, length = reader.golomb(7) + 1, reader.golomb(0), reader.at, len(reader.bits)
    require_fields(certificate, names | {"dim": dim, "seed": seed})
    require(dim <= 1_000_000, "the message has too many coordinates")
    if is_tree:
        z, levels, estimate = read_path(reader.bits[header:], dim), 4096, length - header
    else:
        values = read_codebook(reader, is_grid := reader.take(1))
        symbols = read_symbols(reader.bits[reader.at :], dim, levels := len(values), is_grid)
        entropy = -sum(count * math.log2(count / dim) for count in np.bincount(symbols) if count)
        z, estimate = values[symbols], math.ceil(entropy) + levels * (16 + math.ceil(math.log2(dim))) + 2
    parts = {"header": header, "codebook": reader.at - header, "symbols": length - reader.at}
    require_fields(certificate, {"message": {"charges": len(facts), "breakdown": parts, "estimated_bits": estimate}})
    require_fields(certificate, {"levels": levels, "kl_nats": (length + 2 * math.log2(length)) * math.log(2)})
    return z


def read_path(bits, dim):
    require(len(bits) <= 6 * dim, "the path is too long")
    z, state, before = np.zeros(dim, np.float32), 1, lambda i: len(bits) * i * (6 * dim - i) // (5 * dim**2)
    for i in reversed(range(dim)):
        turn = int("0" + bits[len(bits) - before(i + 1) : len(bits) - before(i)], 2)
        part = 2 ** (12 - before(i + 1) + before(i))
        z[i] = NormalDist().inv_cdf((turn * part + state // 256 % part + 0.5) / 4096)
        state = ((state ^ state // 2**15) * 1664525 + turn * 40503 + 1013904223) % 2**32
    return z


def read_codebook(reader, is_grid):
    if is_grid:
        reach, code = reader.golomb(2), reader.golomb(0)
        require(reach <= 127 and code <= 1024, "the grid is too large")
        return np.float32(np.arange(-reach, reach + 1) * 2 ** (((code + 1) // 2 if code % 2 else -code // 2) / 8))
    values = np.array([reader.take(16) for _ in range(reader.golomb(2) + 1)], np.uint16).view(np.float16)
    require(len(values) <= 255 and np.isfinite(values).all(), "the table has too many values, or one is not finite")
    return np.float32(values)


def read_symbols(bits, dim, levels, is_grid):
    symbols = np.zeros(dim, int)
    if levels == 1:
        return symbols
    bits += "0" * (64 + -len(bits) % 32)
    decoder = stream.queue.RangeDecoder(
        np.array([int(bits[i : i + 32], 2) for i in range(0, len(bits), 32)], np.uint32)
    )
    weights = np.full((1, levels), 0.25 if is_grid else 0.5)
    weights[0, levels // 2] = 0.5
    for i in range(dim):
        try:
            symbols[i] = symbol = decoder.decode(stream.model.Categorical(perfect=False), weights)[0]
        except AssertionError:
            raise ValueError("the symbols do not decode") from None
        weights[0, symbol] += 0.5
        weights[0, levels - 1 - symbol if is_grid else symbol] += 0.5
    return symbols


def taper(count):
    return (np.arange(1, count + 1) / count) ** 0.3


def padded(vector, rows, columns):
    return np.pad(vector, (0, rows * columns - len(vector))).reshape(rows, columns)


def project(certificate, z, size):
    """Returns g P(taper * z), which the models scale further."""
    dim, stream, v = len(z), Stream(certificate["seed"], "projector"), np.float32(taper(len(z))) * z
    require(dim <= size, "there are more coordinates than weights")
    s = math.ceil(math.sqrt(size))
    t, order = math.ceil(size / s), stream.permutation(size)
    if certificate["projector"] == "kron-sum":
        require(dim < t + s and (t + s) * dim <= MOST_ENTRIES, "there are too many coordinates for kron-sum")
        u = np.float32(stream.normal(t + s, dim) / math.sqrt(2 * size)) @ v
        grid = u[s:, None] + u[:s]
    else:
        c = math.ceil(math.sqrt(dim))
        r = math.ceil(dim / c)
        grid = np.float32(stream.orthonormal(t, r)) @ padded(v, r, c) @ np.float32(stream.orthonormal(s, c)).T
    return 2 * math.sqrt(size / dim) * grid.ravel()[order]


def linear_weights(certificate, z, features, classes):
    require(classes * (features - 1) <= MOST_ENTRIES, "the model is too large")
    if certificate["projector"] == "kron-sum":
        return 4 * project(certificate, z, classes * features).reshape(classes, features)
    r = min(classes - 1, len(z))
    c = math.ceil(len(z) / r)
    require(c <= features and features * max(c, classes) <= MOST_ENTRIES, "there are too many coordinates")
    basis = Stream(certificate["seed"], "projector").orthonormal(features, c) * taper(c) * math.sqrt(features / c)
    angles = np.pi * np.outer(np.arange(classes) + 0.5, np.arange(1, r + 1)) / classes
    return np.float32(math.sqrt(2 / classes) * np.cos(angles)) @ padded(z, c, r).T @ np.float32(basis).T


def mlp_logits(certificate, z, x, classes):
    require(HIDDEN * x.shape[1] <= MOST_ENTRIES, "the model is too large")
    shapes = [(HIDDEN, x.shape[1]), (HIDDEN, HIDDEN), (classes, HIDDEN)]
    steps = project(certificate, z, sum(rows * (columns + 1) for rows, columns in shapes))
    for layer, (rows, columns) in enumerate(shapes):
        matrix, bias, steps = np.split(steps, [rows * columns, rows * (columns + 1)])
        start = Stream(certificate["seed"], f"parameter {2 * layer}").normal(rows, columns) / math.sqrt(columns)
        weights = np.float32(start) + matrix.reshape(rows, columns) / math.sqrt(columns)
        x = (np.maximum(x, 0) if layer else x) @ weights.T + bias / 4
    return x


@np.errstate(all="ignore")
def logits(certificate, z, inputs, classes):
    x = np.float32(inputs.reshape(len(inputs), -1)) / (255 if inputs.dtype == np.uint8 else 1)
    if inputs.ndim > 2:
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 0.01)
        x /= math.sqrt(x.shape[1]) if certificate["model"] == "linear" else 1
    if certificate["model"] == "mlp":
        return mlp_logits(certificate, z, x, classes)
    return np.insert(x, 0, 0.5, axis=1) @ linear_weights(certificate, z, 1 + x.shape[1], classes).T


def largest(holds, low):
    high = 1.0
    while high - low > 1e-13:
        middle = (low + high) / 2
        low, high = (middle, high) if holds(middle) else (low, middle)
    return min(high + 1e-10, 1.0)


def kl_bound(k, n, cost):
    def divergence(p):
        return sum(a * math.log(a / b) for a, b in ((k / n, p), (1 - k / n, 1 - p)) if a)

    return largest(lambda p: divergence(p) <= cost / n, k / n) if n else 1.0


def binomial_bound(k, n, cost):
    i = np.arange(k + 1)
    ways = np.array([math.lgamma(n + 1) - math.lgamma(j + 1) - math.lgamma(n - j + 1) for j in i])
    return largest(lambda p: np.logaddexp.reduce(ways + i * math.log(p) + (n - i) * math.log1p(-p)) >= -cost, k / n)


def claim_problems(certificate, wrong):
    k, n = certificate["train_errors"], len(wrong)
    require(type(k) is int and 0 <= k <= n, "train_errors is not a count of the examples")
    if wrong.sum() > k:
        yield f"the classifier makes {wrong.sum()} errors, but train_errors is {k}"
    yield from differences(certificate, {"train_error": k / n})
    cost = certificate["kl_nats"] - math.log(certificate["delta"] * certificate.get("delta_share", 1))
    claimed = certificate["other_bounds"] | {"bound": certificate["bound"]}
    least = {"bound": kl_bound(k, n, cost), "binomial": binomial_bound(k, n, cost)}
    least["hoeffding"] = min(k / n + math.sqrt(cost / (2 * n)) + 1e-10, 1.0)
    for name, value in least.items():
        if name in claimed and not value - 1e-12 <= claimed[name] <= 1:
            yield f"{name} is {claimed[name]}, but should be from {value} to 1"


def class_problems(certificate, wrong, labels, classes):
    if certificate.get("class_bounds") is None:
        return ()
    delta, errors = certificate["class_bounds"]["delta"], certificate["class_bounds"]["errors"]
    require(labels.min() >= 0 and 0 < delta < 1, "class_bounds needs a class for every label, and a delta")
    examples, counted = np.bincount(labels, minlength=classes).tolist(), np.bincount(labels[wrong], minlength=classes)
    within = all(least <= k <= n for least, k, n in zip(counted, errors, examples, strict=True))
    require(within and sum(errors) == certificate["train_errors"], "class_bounds.errors are not the classes' errors")
    cost = certificate["kl_nats"] + math.log(classes / delta / certificate.get("delta_share", 1))
    bounds = [kl_bound(k, n, cost) for k, n in zip(errors, examples, strict=True)]
    found = {"examples": examples, "bounds": bounds, "balanced": sum(bounds) / classes}
    return differences(certificate, {"class_bounds": found})
