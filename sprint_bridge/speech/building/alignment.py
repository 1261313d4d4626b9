"""The stage that aligns the training data."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sprint_bridge.nn.data.frame_rate import at_rate
from sprint_bridge.nn.io.archive import Archive, new_archive
from sprint_bridge.nn.io.flow_cache import read_features, write_alignment
from sprint_bridge.nn.io.state_tying import allophone_state_labels
from sprint_bridge.speech.building.alignment_report import ALIGNMENT_REPORT, AlignmentReport
from sprint_bridge.speech.building.data_sets import utterance_name
from sprint_bridge.speech.building.jobs import Job, Show, entries_of, in_parts
from sprint_bridge.speech.building.results import AlignmentCache, Labelling, Speech, TrainedModel
from sprint_bridge.speech.building.stage import Outcome, Stage, Workspace
from sprint_bridge.util.atomic import write_file
from sprint_bridge.util.errors import TrainingError

_REPORT = "report"  # an entry of each part


@dataclass(frozen=True)
class AlignmentStage(Stage[AlignmentCache]):
    """Writes the alignment by a model, and report.txt."""

    model: TrainedModel
    speech: Speech
    labelling: Labelling

    def result(self, folder: Path) -> AlignmentCache:
        return AlignmentCache(folder / "alignment.cache")

    def cost(self) -> float:
        return 1 + 20 * self.speech.features.hours

    def make(self, space: Workspace) -> Outcome:
        speech = self.speech
        jobs = []
        for names, path in in_parts(list(speech.transcripts), speech.features.hours, space.folder):
            own = replace(speech, transcripts={name: speech.transcripts[name] for name in names})
            jobs.append(Job(partial(replace(self, speech=own).write_part, path), path))
        space.runner.run_parts(jobs, space.show)
        report = AlignmentReport()
        with new_archive(self.result(space.folder).cache) as cache:
            for name, content in entries_of(jobs):
                if name == _REPORT:
                    report.join(content)
                else:
                    cache.add(name, content)
        write_file(space.folder / ALIGNMENT_REPORT, report.table().encode())
        if not report.durations:
            raise TrainingError("No segment could be aligned: each is too short for its words.")
        worst = ", ".join(utterance_name(name) for name, _ in report.worst()[:3])
        return Outcome(f"{report.summary()}; worst fit: {worst}", report.warnings())

    def write_part(self, part: Path, show: Show) -> None:
        model = self.model.open()
        assert model.log_prior is not None
        hmm = self.labelling.hmm()
        symbols = {state: state.symbol for state in hmm.states()}
        labels = allophone_state_labels(symbols.values())
        names = {label: symbol for symbol, label in labels.items()}
        log_mels = Archive(self.speech.features.cache)
        inputs = Archive(self.speech.inputs.cache)
        segments = self.speech.segments()
        report = AlignmentReport()
        with new_archive(part) as cache:
            for done, (name, words) in enumerate(segments.items(), 1):
                features = read_features(log_mels, name)[0]
                scores = model.log_posteriors(read_features(inputs, name)[0])
                costs = at_rate(hmm.aligning_prior_scale * model.log_prior - scores, len(features))
                graph = hmm.graph(words)
                is_original = name in self.speech.transcripts
                if (path := graph.path(costs)) is None:
                    if is_original:
                        report.add_failure(name)
                else:
                    states = hmm.states_at(graph.places_on(path), words)
                    if is_original:
                        excess = graph.excess(path, costs)
                        report.add(name, states, hmm.silence, features.mean(axis=1), excess)
                    aligned = np.array([labels[symbols[state]] for state in states])
                    write_alignment(cache, name, aligned, names)
                show(done / len(segments))
            cache.add(_REPORT, report.as_bytes())
