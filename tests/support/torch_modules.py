"""Plain PyTorch detectors whose classes and attributes are named as in a YOLOv5 file."""

import torch
from torch import nn


class Conv(nn.Module):
    def __init__(self, inputs, outputs, kernel=1, stride=1, groups=1, act=nn.SiLU, fused=False):
        super().__init__()
        padding = (kernel - 1) // 2
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding, groups=groups, bias=fused)
        if not fused:
            self.bn = nn.BatchNorm2d(outputs, eps=1e-2)
            for tensor in self.bn.state_dict().values():
                tensor.copy_(torch.rand(tensor.shape) * 0.5 + 0.3)
        self.act = act()

    def forward(self, x):
        for module in self.children():
            x = module(x)
        return x


class Focus(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.conv = Conv(12, outputs, 3)

    def forward(self, x):
        starts = ((0, 0), (1, 0), (0, 1), (1, 1))
        return self.conv(torch.cat([x[:, :, row::2, column::2] for row, column in starts], 1))


class Bottleneck(nn.Module):
    def __init__(self, width, inner, add):
        super().__init__()
        self.cv1, self.cv2, self.add = Conv(width, inner), Conv(inner, width, 3), add

    def forward(self, x):
        y = self.cv2(self.cv1(x))
        return x + y if self.add else y


class C3(nn.Module):
    """Its paths have unequal widths, as after pruning."""

    def __init__(self, inputs, outputs, repeats, add):
        super().__init__()
        self.cv1, self.cv2, self.cv3 = Conv(inputs, 6), Conv(inputs, 10), Conv(16, outputs)
        self.m = nn.Sequential(*(Bottleneck(6, 5 + n, add) for n in range(repeats)))

    def forward(self, x):
        return self.cv3(torch.cat([self.m(self.cv1(x)), self.cv2(x)], 1))


class SPP(nn.Module):
    def __init__(self, width, kernels):
        super().__init__()
        self.cv1, self.cv2 = Conv(width, 8), Conv(8 * (1 + len(kernels)), width)
        self.m = nn.ModuleList(nn.MaxPool2d(kernel, 1, kernel // 2) for kernel in kernels)

    def forward(self, x):
        y = self.cv1(x)
        return self.cv2(torch.cat([y, *(pool(y) for pool in self.m)], 1))


class Concat(nn.Module):
    def __init__(self):
        super().__init__()
        self.d = 1

    def forward(self, *inputs):
        return torch.cat(inputs, self.d)


class Detect(nn.Module):
    def __init__(self, widths, anchors, classes):
        super().__init__()
        self.nc = classes
        self.register_buffer("anchors", torch.tensor(anchors))
        self.m = nn.ModuleList(nn.Conv2d(n, len(anchors[0]) * (5 + classes), 1) for n in widths)

    def forward(self, *inputs):
        return [conv(x) for conv, x in zip(self.m, inputs, strict=True)]


class Model(nn.Module):
    def __init__(self, rows, names):
        super().__init__()
        self.model, self.names = nn.Sequential(*(module for _, module in rows)), names
        for sources, module in rows:
            module.f = sources

    def forward(self, x):
        outputs = []
        for module in self.model:
            sources = module.f if isinstance(module.f, list) else [module.f]
            x = module(*(x if source == -1 else outputs[source] for source in sources))
            outputs.append(x)
        return x


def custom_model(names=("boat", "buoy")):
    """Heads at strides 32 and 64, listed coarsest first, with two anchors each."""
    torch.manual_seed(0)
    anchors = [[[1.0, 2.0], [3.0, 1.5]], [[0.5, 0.25], [2.0, 1.0]]]
    rows = [
        (-1, Focus(8)),
        (-1, Conv(8, 12, 3, 2, act=nn.ReLU)),
        (-1, C3(12, 14, 2, add=True)),
        (-1, nn.Sequential(Conv(14, 14, 3, 2, groups=14), Conv(14, 16, 3, 2, fused=True))),
        (-1, Conv(16, 20, 3, 2)),
        (-1, Conv(20, 24, 3, 2)),
        (-1, SPP(24, (3, 5, 9))),
        (-1, nn.Upsample(None, 2, "nearest")),
        ([-1, 4], Concat()),
        (-1, C3(44, 18, 1, add=False)),
        ([6, 9], Detect([24, 18], anchors, len(names))),
    ]
    return Model(rows, names).eval()
