"""What each paper reports, and which trial stands beside it."""

from typing import NamedTuple

from benchmarks.reproduction.trials import AUGMENT_FIRST, ENCODER_FIRST, PAPER

Claims = dict[str, float]


class Table(NamedTuple):
    """One data set's figures.

    Attributes:
        trials: keys of `TRIALS` or of `REGION_RUNS`.
        described: the arm that follows the paper's text.
        stand_in: the paper's data set, if this one stands in for it.
        density: the breasts that are scored, if not all.
    """

    title: str
    trials: tuple[str, ...]
    claims: Claims
    remark: str = ""
    described: str = PAPER
    stand_in: str = ""
    density: str = ""


class Paper(NamedTuple):
    name: str
    title: str
    metric: str
    remark: str
    tables: list[Table]


def figures(names: str, *values: float) -> Claims:
    return dict(zip(names.split(), values, strict=True))


ZAYLAA = figures("svm naive_bayes knn c45", 0.9713, 0.9599, 0.9527, 0.9513)
CLASSICAL = (
    "random_forest logistic_regression xgboost lightgbm decision_tree naive_bayes adaboost svm knn"
)
BACKBONES = "resnet50 densenet121 inception_v3 efficientnet_b0 vgg19"
KANDE_MIAS = (
    figures(CLASSICAL, 0.69, 0.57, 0.70, 0.62, 0.75, 0.29, 0.55, 0.58, 0.55)
    | figures(BACKBONES, 0.91, 0.88, 0.83, 0.89, 0.86)
    | figures(
        "mammogram_basic mammogram_pooled mammogram_two_layers mammogram_dropout mammogram_cnn",
        *(0.62, 0.75, 0.85, 0.91, 0.97),
    )
)
KANDE_FATTY = figures(
    " ".join(f"{name} {name}_contrast" for name in BACKBONES.split()[:4]),
    *(0.89, 0.94, 0.86, 0.92, 0.75, 0.83, 0.82, 0.88),
)
KANDE_BUSI = (
    figures(CLASSICAL, 0.74, 0.60, 0.71, 0.73, 0.58, 0.71, 0.79, 0.70, 0.68)
    | figures(BACKBONES, 0.86, 0.87, 0.82, 0.89, 0.86)
    | figures("ultrasound_basic ultrasound_cnn", 0.68, 0.86)
)
ALMUTTAKI = figures(
    "knn svm naive_bayes random_forest xgboost kan cnn hybrid hybrid_resnet",
    *(0.85, 0.94, 0.82, 0.93, 0.93, 0.976, 0.94, 0.97, 0.97),
)
PRIYADARSHNI = figures(
    "fused_edt fused_erf fused_elr pixels_edt pixels_erf pixels_elr",
    *(0.9902, 0.9575, 0.8682, 0.74, 0.65, 0.59),
)

PAPERS = [
    Paper(
        "zaylaa2024",
        "Zaylaa and Kourtian 2024",
        "accuracy",
        "The paper describes WDBC and a 70/30 split. Its accuracies equal 679, 671, 666 and 665 "
        "out of 699, the size of the original Wisconsin table, so both tables are run.",
        [
            Table("WDBC", ("zaylaa-wdbc",), ZAYLAA),
            Table("The original Wisconsin table", ("zaylaa-original",), ZAYLAA),
        ],
    ),
    Paper(
        "kande2025",
        "Kande et al. 2025",
        "accuracy",
        "The paper states no split, so `paper` is 80/20 by image. It states no class balance, "
        "early stopping or schedule either, so its CNNs train to the last epoch at one rate. The "
        "backbones are frozen under a logistic regression, at 128 x 128, and see no augmentation. "
        "Its CBIS-DDSM column was not run: that needs the images. VGG-19 has not met its "
        "published weights.",
        [
            Table(
                "MIAS",
                ("kande-mias",),
                KANDE_MIAS,
                "Normal against abnormal, at 64 x 64. The paper augments during training, and "
                "does not describe `leaky_augment_first`: that arm shows what such a leak would "
                "add, and counts for no verdict.",
            ),
            Table("MIAS, fatty breasts", ("kande-mias",), KANDE_FATTY, density="F"),
            Table(
                "BUSI",
                ("kande-busi",),
                KANDE_BUSI,
                "Three classes, at 128 x 128, from scans of half the published size. A split by "
                "image puts near-duplicates on both sides; the AUC is that of malignant.",
            ),
        ],
    ),
    Paper(
        "almuttaki2025",
        "Al Muttaki et al. 2025",
        "auc",
        "The paper describes augmenting Mammogram Mastery's 745 images to 9,685, and then an "
        "80/20 split, which is `leaky_augment_first`. The size of its kNN fits 596 originals, "
        "which is `paper`. It describes two hybrids and gives one figure, which stands beside "
        "both. It states early stopping, so each network keeps its best epoch on held-out "
        "training samples. The image networks' class balance is our choice.",
        [
            Table(
                "RSNA",
                ("almuttaki-rsna",),
                ALMUTTAKI,
                "A seeded draw of 125 screening mammograms with cancer and 620 without, at 128 x "
                "128, with no correction of the inverted ones. A screening cancer may be far "
                "harder to see at that size than one in the paper's set, so a figure that fails "
                "here may still hold there. On the 13 files of each image, the networks train for "
                "a sixth of the epochs, which is about twice the steps.",
                AUGMENT_FIRST,
                "Mammogram Mastery",
            )
        ],
    ),
    Paper(
        "madugula2025",
        "Madugula et al. 2025",
        "accuracy",
        "Three classes, split 70/30. No count of 97 test films gives 0.996: one error gives "
        "0.990. The paper cites its XGBoost and SVM figures from work on other data, so they are "
        "left out. A test film is segmented and classified without its annotations. `rbfnn` has "
        "the paper's texture features, and `rbfnn_context` adds ours. [Regions](../regions.md) "
        "has the chain's other figures.",
        [
            Table(
                "MIAS",
                ("madugula-mias", "madugula-cnn"),
                figures("rbfnn cnn", 0.996, 0.9917),
                "The paper states no class balance, so only `rbfnn_context` weighs the classes "
                "of film equally, which costs accuracy where most films are normal. "
                "The CNN sees whole films at 128 x 128. The AUC is that of malignant.",
            )
        ],
    ),
    Paper(
        "priyadarshni2024",
        "Priyadarshni et al. 2024",
        "accuracy",
        "The paper reduces its features with an encoder that learns from the labels, and splits "
        "them afterwards, which is `leaky_encoder_first`. Its confusion matrices hold 11,177 "
        "images, as many as its training and test sets together: `leaky_training_scored` scores "
        "both, and counts for no verdict.",
        [
            Table(
                "MIAS crops",
                ("priyadarshni-mias",),
                PRIYADARSHNI,
                "Lesion crops against crops of normal films, at 100 x 100: far fewer than the "
                "paper's patches, which makes their labels easier for an encoder to memorise. "
                "ResNet-50, whose maps have the same shape, stands in for ResNet-101. "
                "The paper's figures without the backbones stand beside `pixels_*`.",
                ENCODER_FIRST,
                "DDSM patches",
            )
        ],
    ),
]
