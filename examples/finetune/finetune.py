"""Fine-tune a pretrained timm ResNet-18 on a directory with one subdirectory for each class."""

from pathlib import Path

import lightning as L
import timm
import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.utils.data import DataLoader, Subset
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2


class ImageData(L.LightningDataModule):
    """Decodes images as they are needed, so the directory need not fit in memory."""

    def __init__(
        self, root: str, image_size: int = 96, batch_size: int = 32, num_workers: int = 0
    ) -> None:
        super().__init__()
        self.root, self.image_size = Path(root), image_size
        self.batch_size, self.num_workers = batch_size, num_workers

    def create_loader(self, is_training: bool) -> DataLoader:
        transform = v2.Compose(
            [
                v2.Resize((self.image_size, self.image_size)),
                v2.RandomHorizontalFlip(0.5 if is_training else 0.0),
                v2.ToImage(),
                v2.ToDtype(torch.float32, scale=True),
                v2.Normalize(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
            ]
        )
        images = ImageFolder(self.root, transform)
        indices = [index for index in range(len(images)) if (index % 5 != 0) == is_training]
        return DataLoader(
            Subset(images, indices),
            self.batch_size,
            shuffle=is_training,
            drop_last=is_training,
            num_workers=self.num_workers,
        )

    def train_dataloader(self) -> DataLoader:
        return self.create_loader(is_training=True)

    def val_dataloader(self) -> DataLoader:
        return self.create_loader(is_training=False)


class LitFinetuner(L.LightningModule):
    def __init__(self, num_classes: int, lr: float = 3e-3, backbone_lr_ratio: float = 0.1) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.backbone = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0)
        self.head = nn.Linear(self.backbone.num_features, num_classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.backbone(images))

    def training_step(self, batch: list[Tensor]) -> Tensor:
        images, labels = batch
        return nn.functional.cross_entropy(self(images), labels)

    def validation_step(self, batch: list[Tensor]) -> None:
        images, labels = batch
        self.log("val_acc", (self(images).argmax(1) == labels).float().mean())

    def configure_optimizers(self) -> torch.optim.Optimizer:
        backbone_lr = self.hparams.lr * self.hparams.backbone_lr_ratio
        groups = [
            {"params": self.backbone.parameters(), "lr": backbone_lr},
            {"params": self.head.parameters(), "lr": self.hparams.lr},
        ]
        return torch.optim.AdamW(groups)
