"""Detectors whose thresholds and non-maximum suppression are inside the graph."""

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
    export_detector(detector, path, ("boxes", "scores", "labels"))


def small_pyramid():
    """A backbone of three strided convolutions, with a feature pyramid over the last two."""
    from torch import nn
    from torchvision.models.detection.backbone_utils import BackboneWithFPN

    stages = [
        nn.Sequential(nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU())
        for inputs, outputs in ((3, 8), (8, 16), (16, 24))
    ]
    return BackboneWithFPN(nn.Sequential(*stages), {"1": "0", "2": "1"}, [16, 24], 16)


def write_rcnn(path, make, names, **heads):
    import exporting
    import torch
    from torchvision.models.detection.anchor_utils import AnchorGenerator
    from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead

    detector = make(
        small_pyramid(),
        min_size=96,
        max_size=160,
        rpn_anchor_generator=AnchorGenerator(((16,), (48,), (128,)), ((0.5, 1.0, 2.0),) * 3),
        rpn_pre_nms_top_n_test=60,
        rpn_post_nms_top_n_test=40,
        box_roi_pool=pooler(5),
        box_head=TwoMLPHead(16 * 5 * 5, 32),
        box_predictor=FastRCNNPredictor(32, 3),
        box_detections_per_img=20,
        **heads,
    )
    with torch.no_grad():
        # As initialised, all scores are so alike that rounding would decide their order.
        for layer in (detector.rpn.head.conv[0][0], detector.rpn.head.cls_logits):
            layer.weight.normal_(std=0.1)
        detector.roi_heads.box_predictor.cls_score.weight *= 20
    exporting.measure_batch_statistics(detector, torch.from_numpy(picture(2, 120, 160, 0.3)))
    with torch.no_grad():
        (blank,) = detector(torch.from_numpy(pictures()[-1]["x"]))
    detector.roi_heads.score_thresh = float(blank["scores"][0]) + 0.01
    export_detector(detector, path, ("boxes", "scores", "labels", *names))


def pooler(size):
    from torchvision.ops import MultiScaleRoIAlign

    return MultiScaleRoIAlign(["0", "1"], size, 2, canonical_scale=48, canonical_level=3)


def write_mask_rcnn(path):
    import torch
    from torchvision.models.detection import mask_rcnn

    torch.manual_seed(0)
    write_rcnn(
        path,
        mask_rcnn.MaskRCNN,
        ["masks"],
        mask_roi_pool=pooler(7),
        mask_head=mask_rcnn.MaskRCNNHeads(16, (16,), 1),
        mask_predictor=mask_rcnn.MaskRCNNPredictor(16, 8, 3),
    )


def write_keypoint_rcnn(path):
    import torch
    from torchvision.models.detection import keypoint_rcnn

    torch.manual_seed(0)
    write_rcnn(
        path,
        keypoint_rcnn.KeypointRCNN,
        ["keypoints", "keypoints_scores"],
        keypoint_roi_pool=pooler(7),
        keypoint_head=keypoint_rcnn.KeypointRCNNHeads(16, (16,)),
        keypoint_predictor=keypoint_rcnn.KeypointRCNNPredictor(16, 5),
    )


def export_detector(detector, path, names):
    import exporting
    import torch

    network = exporting.Outputs(detector, lambda found: [found[0][name] for name in names])
    example = torch.from_numpy(pictures()[0]["x"])
    exporting.export(network, example, path, "torchscript", (2, 3), names)


def picture(batch, height, width, contrast):
    return 0.5 + noise(batch, 3, height, width, scale=contrast)


def pictures():
    """The last is blank, and the threshold is set so that it has no detections."""
    return [{"x": picture(1, *form)} for form in [(120, 160, 0.3), (150, 111, 0.3), (90, 90, 0)]]


DETECTORS = [
    Case("ssdlite", write_ssdlite, pictures),
    Case("mask-rcnn", write_mask_rcnn, pictures),
    Case("keypoint-rcnn", write_keypoint_rcnn, pictures),
]
