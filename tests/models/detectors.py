"""A detector whose thresholds and non-maximum suppression are inside the graph."""

from cases import Case, noise


def write_ssdlite(path):
    import exporting
    import torch
    from torchvision.models.detection import ssdlite320_mobilenet_v3_large

    torch.manual_seed(0)
    detector = ssdlite320_mobilenet_v3_large(
        weights=None, weights_backbone=None, num_classes=3, detections_per_img=50
    )
    exporting.measure_batch_statistics(detector, torch.from_numpy(picture(2, 120, 160, 0.2)))
    with torch.no_grad():
        (blank,) = detector(torch.from_numpy(pictures()[-1]["x"]))
    detector.score_thresh = float(blank["scores"][0]) + 0.01

    names = ("boxes", "scores", "labels")
    network = exporting.Outputs(detector, lambda found: [found[0][name] for name in names])
    example = torch.from_numpy(pictures()[0]["x"])
    exporting.export(network, example, path, "torchscript", (2, 3), names)


def picture(batch, height, width, contrast):
    return 0.5 + noise(batch, 3, height, width, scale=contrast)


def pictures():
    """The last is blank, and the threshold is set so that it has no detections."""
    return [{"x": picture(1, *form)} for form in [(120, 160, 0.3), (150, 111, 0.3), (90, 90, 0)]]


SSDLITE = Case("ssdlite", write_ssdlite, pictures)
