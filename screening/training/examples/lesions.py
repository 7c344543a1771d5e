"""The subjects that a lesion network learns from, whichever way their lesions were labelled."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from screening.datasets.labels import LabelledImage, Mark
from screening.errors import UsageError
from screening.retina.frame import Frame
from screening.training.augmentation.pasting import paste_patches
from screening.training.examples.marks import marked_subject
from screening.training.examples.subject import PREPROCESSING, Subject, centroids, make_subject

Places = list[tuple[Subject, NDArray[np.float64]]]
"""Subjects, each with (n, 2) points to center a patch on."""

DISC = "optic_disc"
MOST_HOSTS = 30


@dataclass
class LesionExamples:
    classes: Sequence[str]
    labelled: list[Subject] = field(default_factory=list)
    look_alikes: Places = field(default_factory=list)
    """Places that are known to show none of the classes: optic discs, and other marks."""

    @classmethod
    def read(
        cls, images: Sequence[LabelledImage], classes: Sequence[str], retina_width: int | None
    ) -> "LesionExamples":
        """Images with no label at all only lend their retinas to the patches."""
        examples = cls(classes)
        hosts: list[Frame] = []
        patches = [image for image in images if image.patch_class]
        for image in images:
            if image.masks is not None:
                examples._add_masks(image)
            elif image.marks:
                examples._add_marks(image.frame(PREPROCESSING), image.marks)
            elif patches and not image.patch_class and not image.grade and len(hosts) < MOST_HOSTS:
                with suppress(UsageError):
                    frame = image.frame(PREPROCESSING)
                    hosts += [frame] if frame.field_area is not None else []
        if (
            patches
            and not hosts
            and any(not (i.classes or i.grade) and i.masks is None for i in images)
        ):
            raise UsageError(
                "None of the photographs shows a whole retina to set the patches into."
            )
        for frame, marks in paste_patches(patches, hosts, retina_width):
            examples._add_marks(frame, marks)
        return examples

    def lesions(self, index: int) -> Places:
        found = (
            (subject, centroids(subject.targets[..., index] > 127))
            for subject in self.labelled
            if subject.targets is not None
        )
        return [(subject, points) for subject, points in found if len(points)]

    def _add_masks(self, image: LabelledImage) -> None:
        frame = image.frame(PREPROCESSING)
        subject = make_subject(frame, [image.frame_mask([name], frame) for name in self.classes])
        self.labelled.append(subject)
        self._note_others(subject, frame, image.marks)
        if DISC not in self.classes and len(
            disc := centroids(image.frame_mask([DISC], frame) > 127)
        ):
            self.look_alikes.append((subject, disc))

    def _add_marks(self, frame: Frame, marks: Sequence[Mark]) -> None:
        self.labelled.append(marked_subject(frame, marks, self.classes))
        self._note_others(self.labelled[-1], frame, marks)

    def _note_others(self, subject: Subject, frame: Frame, marks: Sequence[Mark]) -> None:
        if points := [(m.x, m.y) for m in marks if m.lesion_class not in self.classes]:
            self.look_alikes.append((subject, frame.geometry.to_frame(np.array(points))))
