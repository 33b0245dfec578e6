"""Fits of float32 tensors on a PyTorch device. Beyond eigenlens itself, this needs only PyTorch."""

from functools import partial

from .common import header, race, row, seconds

SHAPES = ((10_000_000, 128, 16), (5_000_000, 768, 128), (200_000, 20_000, 50), (2000, 1_000_000, 20))  # n, d, k


def tensor(torch, n, d, device):
    rng, rank = torch.Generator(device).manual_seed(0), min(n, d, 500)
    normal = partial(torch.randn, generator=rng, device=device)
    mixing = torch.linalg.qr(normal(d, rank))[0].T / torch.arange(1, rank + 1, device=device)[:, None].sqrt()
    X, mean = torch.empty(n, d, device=device), normal(d) / d**0.5
    for part in X.split(max(1, 2**26 // d)):
        part[:] = normal(len(part), rank) @ mixing + normal(part.shape) * (0.02 * min(1, n / d) ** 0.5) + mean
    return X


def error(X, components, variances):
    """As `common.error`, on the device."""
    import torch

    V, L = (torch.as_tensor(each, device=X.device).double() for each in (components.T, variances))
    parts = X.split(max(1, 2**25 // X.shape[1]))
    mean = sum(part.double().sum(0) for part in parts) / len(X)
    product = sum((rows := part.double() - mean).T @ (rows @ V) for part in parts) / (len(X) - 1)
    return float(((product - V * L).norm(dim=0) / (2e-4 * L + 1e-6 * L[0])).max())


def contenders(torch, X, k):
    import sklearn
    from sklearn import decomposition

    from eigenlens import PCA

    def estimator(pca):
        with sklearn.config_context(array_api_dispatch=not isinstance(pca, PCA)):
            pca.fit(X)
        return pca.components_, pca.explained_variance_

    def svd():
        _, singular, right = torch.linalg.svd(X - X.mean(0), full_matrices=False)
        return right[:k], singular[:k] ** 2 / (len(X) - 1)

    def covariance():
        values, vectors = torch.linalg.eigh(torch.cov(X.T))
        return vectors[:, -k:].flip(1).T, values[-k:].flip(0)

    def lowrank():
        _, singular, right = torch.pca_lowrank(X, k + 10)
        return right[:, :k].T, singular[:k] ** 2 / (len(X) - 1)

    theirs = decomposition.PCA(k, power_iteration_normalizer="QR")
    found = {
        "eigenlens": partial(estimator, PCA(k)),
        "scikit-learn": partial(estimator, theirs),
        "svd": svd,
        "pca_lowrank": lowrank,
    }
    return found | ({"cov + eigh": covariance} if X.shape[1] <= len(X) else {})


def main(device, scale):
    import torch

    on_gpu = torch.device(device).type == "cuda"
    print(torch.cuda.get_device_name(device) if on_gpu else device, "\n")

    def finished(run):
        try:
            return run()
        except RuntimeError:  # out of memory, or a size that the library refuses
            return None
        finally:
            if on_gpu:
                torch.cuda.synchronize(device)

    side = int(8192 * scale**0.25)
    square = torch.randn(side, side, device=device)
    flops = 2 * side**3 / race({"": partial(finished, lambda: square @ square)})[0][""]
    header("Workload", "Floor", "eigenlens (error)", "Peers (error)", "Over the fastest within the contract")
    for n, d, k in SHAPES:
        n, d = (int(n * scale), d) if d < 1000 else (int(n * scale**0.5), int(d * scale**0.5))
        X = tensor(torch, n, d, device)
        reading = race({"": partial(finished, X.sum)})[0][""]
        arithmetic = (
            min(n * d * min(n, d), 4 * n * d * 6 * k) / flops
        )  # a symmetric product, or six passes of k vectors
        times, results = race({who: partial(finished, run) for who, run in contenders(torch, X, k).items()}, rounds=2)
        errors = {who: error(X, *result) for who, result in results.items() if result is not None}
        shown = {who: f"{seconds(times[who])} ({errors[who]:.1g})" if who in errors else "failed" for who in times}
        accurate = [times[who] / times["eigenlens"] for who in errors if who != "eigenlens" and errors[who] <= 1]
        peers = "; ".join(f"{who} {text}" for who, text in shown.items() if who != "eigenlens")
        row(
            f"{n:,} x {d:,}, k={k}",
            seconds(max(reading, arithmetic)),
            shown["eigenlens"],
            peers,
            f"{min(accurate):.1f}x" if accurate else "none is",
        )
        del X, results
