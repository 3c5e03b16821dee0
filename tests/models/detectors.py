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
    example = torch.from_numpy(busy_picture(2, 120, 160))
    exporting.measure_batch_statistics(detector, example)

    # Between the best scores of a blank picture and of a busy one.
    blank, busy = detector(torch.from_numpy(blank_picture())), detector(example)
    detector.score_thresh = float(blank[0]["scores"][0] + busy[0]["scores"][-1]) / 2

    names = ("boxes", "scores", "labels")
    network = exporting.Outputs(detector, lambda found: [found[0][name] for name in names])
    exporting.export(network, example[:1], path, "torchscript", (2, 3), names)


def busy_picture(batch, height, width):
    return 0.5 + noise(batch, 3, height, width, scale=0.25)


def blank_picture():
    return 0.5 + noise(1, 3, 90, 90, scale=0)


def pictures():
    return [{"x": x} for x in (busy_picture(1, 120, 160), busy_picture(1, 150, 111), blank_picture())]


SSDLITE = Case("ssdlite", write_ssdlite, pictures)
