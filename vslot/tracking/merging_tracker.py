"""The default tracker: merges slots into objects, associates them, and re-identifies lost tracks."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import expit

from vslot.tracking.cannot_link import CannotLinkEvidence
from vslot.tracking.config import SlotTrackerConfig
from vslot.tracking.slot_reidentification import reidentify_tracks
from vslot.tracking.slot_track import SlotTrack, add_observations, compute_track_scores
from vslot.tracking.trackers import TrackIds
from vslot.tracking.tracklets import build_tracklets
from vslot.tracking.transitions import TransitionGraph
from vslot.types import Detections


@dataclass
class MergingTracker:
    """A track has a tracklet id from its first observation, and gets a track id when it is confirmed."""

    merge_threshold: float  # slot cosine
    memory_seconds: float
    max_track_count: int | None
    requires_confirmation: bool  # if False, background tracks also get an id
    config: SlotTrackerConfig = field(default_factory=SlotTrackerConfig)
    recent_tracklet_ids: np.ndarray | None = None  # [keyframes, K]
    tracks: dict[int, SlotTrack] = field(default_factory=dict)  # by tracklet id
    cannot_link: CannotLinkEvidence = field(default_factory=CannotLinkEvidence)  # of `recent_tracklet_ids`
    last_id: int = 0

    def update(
        self, history: list[Detections], window: list[Detections], lookahead: list[Detections]
    ) -> TrackIds:
        config, keyframes = self.config, [*history, *window, *lookahead]
        start, stop = len(history), len(history) + len(window)
        history_ids = np.zeros((0, len(window[0].area)), int)
        if self.recent_tracklet_ids is not None:
            added_count = len(window[0].area) - self.recent_tracklet_ids.shape[1]
            history_ids = np.pad(
                self.recent_tracklet_ids[-start:], ((0, 0), (0, added_count)), constant_values=-1
            )
        first_unused_id = max([-1, *self.tracks, *history_ids.flat]) + 1
        graph = TransitionGraph(keyframes, config.min_same_scene_cosine)
        tracklet_ids = build_tracklets(
            graph, history_ids, self.cannot_link, first_unused_id, self.merge_threshold, config
        )
        window_ids = tracklet_ids[start:stop]  # a view, so it reflects re-identification

        tracks = add_observations(self.tracks, keyframes[start:], tracklet_ids[start:])
        new_ids = [tracklet_id for tracklet_id in tracks if tracklet_id not in self.tracks]
        min_similarity = config.reidentification.min_similarity
        reidentify_tracks(
            tracks, tracklet_ids, new_ids, list(tracks), min_similarity, self._max_gap_seconds, config
        )
        scores = compute_track_scores(tracks, config.peers)
        confirmed_ids = [
            tracklet_id
            for tracklet_id in np.unique(window_ids[window_ids >= 0]).tolist()
            if not self.requires_confirmation
            or self._is_confirmed(tracks[tracklet_id], scores[tracklet_id], keyframes)
        ]
        confirmed_ids.sort(key=lambda tracklet_id: -scores[tracklet_id] * tracks[tracklet_id].total_area)
        self._assign_track_ids(tracks, tracklet_ids, confirmed_ids)

        self.recent_tracklet_ids = recent_ids = np.vstack([history_ids, window_ids])
        self.cannot_link = self.cannot_link.reindex(np.unique(recent_ids[recent_ids >= 0]))
        for keyframe, row in zip(window, window_ids, strict=True):
            self.cannot_link = self.cannot_link.add_keyframe(keyframe, row, config.cannot_link)
        self._update_tracks(tracks, window, window_ids)
        track_ids = np.array([[tracks[n].id if n >= 0 else 0 for n in row] for row in window_ids.tolist()])
        areas = np.array([(row[:, None] == row) @ x.area for row, x in zip(window_ids, window, strict=True)])
        return TrackIds(
            track_ids * (areas >= config.min_visible_area_patches * self.requires_confirmation),
            {track.id: scores[n] for n, track in tracks.items() if track.id},
            {track.id: float(expit(track.foreground_logit)) for track in tracks.values() if track.id},
        )

    @property
    def _max_gap_seconds(self) -> float:
        return np.inf if self.max_track_count else self.memory_seconds

    def _is_confirmed(self, track: SlotTrack, score: float, keyframes: list[Detections]) -> bool:
        duration = keyframes[-1].time - keyframes[0].time
        is_sparse = duration >= self.config.sparse_interval_seconds * (len(keyframes) - 1)
        return score > self.config.min_track_score and (is_sparse or track.observation_count > 1)

    def _assign_track_ids(
        self, tracks: dict[int, SlotTrack], tracklet_ids: np.ndarray, confirmed_ids: list[int]
    ) -> None:
        """Assign track ids in the order of `confirmed_ids`. Modifies `tracks` and `tracklet_ids`."""
        unassigned = [tracklet_id for tracklet_id in confirmed_ids if not tracks[tracklet_id].id]
        free_count = self.max_track_count - self.last_id if self.max_track_count else len(unassigned)
        for tracklet_id in unassigned[:free_count]:
            self.last_id += 1
            tracks[tracklet_id] = replace(tracks[tracklet_id], id=self.last_id)
        # Once `max_track_count` is reached, a new tracklet must continue a lost track.
        query_ids = [tracklet_id for tracklet_id in unassigned[free_count:] if tracklet_id not in self.tracks]
        gallery_ids = [tracklet_id for tracklet_id, track in tracks.items() if track.id]
        reidentify_tracks(
            tracks, tracklet_ids, query_ids, gallery_ids, -np.inf, self._max_gap_seconds, self.config
        )

    def _update_tracks(
        self, tracks: dict[int, SlotTrack], window: list[Detections], window_ids: np.ndarray
    ) -> None:
        """Store the window's observations and drop expired tracks. The next window counts the lookahead."""
        observed_tracks, self.tracks = add_observations(self.tracks, window, window_ids), {}
        for tracklet_id, track in observed_tracks.items():
            if tracklet_id in tracks:
                track_id = tracks[tracklet_id].id
                timeout = self._max_gap_seconds if track_id else self.config.tentative_timeout_seconds
                if window[-1].time - track.last_time <= timeout:
                    self.tracks[tracklet_id] = replace(track, id=track_id)
