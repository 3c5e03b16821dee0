"""SAM's decoder, with seeded weights. An input's values give the size of its masks."""

import numpy as np
from cases import Case, noise

CHANNELS, GRID, SIDE = 64, 16, 256


def write_sam_decoder(path):
    import torch
    from torch.nn.functional import interpolate
    from transformers import SamConfig, SamModel

    torch.manual_seed(0)
    vision = {"num_hidden_layers": 0, "output_channels": CHANNELS, "num_pos_feats": CHANNELS // 2}
    config = SamConfig(
        vision_config={"image_size": SIDE, "hidden_size": 48, **vision},
        prompt_encoder_config={"image_size": SIDE, "hidden_size": CHANNELS},
        mask_decoder_config={"hidden_size": CHANNELS, "mlp_dim": 128},
        initializer_range=0.2,
    )

    class Decoder(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.sam = SamModel(config)

        def forward(self, embeddings, points, labels, orig_im_size):
            found = self.sam(image_embeddings=embeddings, input_points=points, input_labels=labels)
            masks = interpolate(found.pred_masks[0], (SIDE, SIDE), mode="bilinear")
            unpadded = torch.floor(orig_im_size * (SIDE / orig_im_size.max()) + 0.5).long()
            size = orig_im_size.long()
            masks = masks[..., : unpadded[0], : unpadded[1]]
            return interpolate(masks, (size[0], size[1]), mode="bilinear"), found.iou_scores

    example = prompts()[0]
    torch.onnx.export(
        Decoder().eval(),
        tuple(map(torch.from_numpy, example.values())),
        str(path),
        input_names=list(example),
        output_names=["masks", "scores"],
        dynamic_axes={"points": {2: "points"}, "labels": {2: "points"}},
        dynamo=False,
        opset_version=17,
    )


def prompts():
    return [
        {
            "embeddings": noise(1, CHANNELS, GRID, GRID),
            "points": SIDE / 2 + noise(1, 1, count, 2, scale=30),
            "labels": np.arange(1, count + 1).reshape(1, 1, -1) % 2,
            "orig_im_size": np.array(size, np.float32),
        }
        for count, size in [(2, (300, 450)), (1, (97, 64)), (5, (480, 480))]
    ]


SAM_DECODER = Case("sam-decoder", write_sam_decoder, prompts)
