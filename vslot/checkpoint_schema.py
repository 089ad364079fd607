"""The version of the checkpoint format, and the tag of each dataclass that a checkpoint may hold.

A checkpoint stores a tag and the field values in declaration order, so modules, classes and fields can be
renamed freely. Increment the version when a released type's fields are added, removed, reordered or change
their meaning. Classes are named by strings, because some of their modules import torch.
"""

CHECKPOINT_VERSION = 3

CLASS_PATHS_BY_TAG = {
    "session": "vslot.pipeline.session_state:SessionState",
    "detections": "vslot.types:Detections",
    # Trackers
    "tracker_output": "vslot.tracking.trackers:TrackIds",
    "seed_order_tracker": "vslot.tracking.trackers:SeedOrderTracker",
    "hungarian_tracker": "vslot.tracking.trackers:HungarianTracker",
    "merging_tracker": "vslot.tracking.merging_tracker:MergingTracker",
    "slot_track": "vslot.tracking.slot_track:SlotTrack",
    "cannot_link_evidence": "vslot.tracking.cannot_link:CannotLinkEvidence",
    "slot_tracker_config": "vslot.tracking.config:SlotTrackerConfig",
    "peer_config": "vslot.tracking.config:PeerConfig",
    "association_config": "vslot.tracking.config:AssociationConfig",
    "cannot_link_config": "vslot.tracking.config:CannotLinkConfig",
    "occlusion_config": "vslot.tracking.config:OcclusionConfig",
    "reidentification_config": "vslot.tracking.config:SlotReidentificationConfig",
    "motion_config": "vslot.tracking.config:MotionConfig",
    "appearance_config": "vslot.tracking.config:AppearanceConfig",
    "blob_tracker_config": "vslot.tracking.config:BlobTrackerConfig",
    # Prompts
    "prompt_state": "vslot.pipeline.stream_prompts:PromptState",
    "track_selector": "vslot.prompts.selection:TrackSelector",
    "selection_config": "vslot.prompts.selection:SelectionConfig",
    "memory_bank": "vslot.prompts.propagation.propagator:MemoryBank",
    "memory_frame": "vslot.prompts.propagation.propagator:MemoryFrame",
    # Static camera
    "frame": "vslot.types:Frame",
    "foreground_detector": "vslot.detection.foreground.detector:ForegroundState",
    "background_recipe": "vslot.detection.foreground.detector:BackgroundRecipe",
    "blob_slots": "vslot.detection.foreground.instances:BlobSlots",
    "motion_statistics": "vslot.detection.foreground.instances:MotionStatistics",
    "region_properties": "vslot.detection.foreground.attention:RegionProperties",
    "blob_tracker": "vslot.tracking.blob_tracker:BlobTracker",
    "blob_tracks": "vslot.tracking.blob_tracks:BlobTracks",
    "blob_reidentifier": "vslot.tracking.reidentification:Reidentifier",
    "appearance_model": "vslot.tracking.appearance:AppearanceModel",
    # Fusion
    "track_fusion": "vslot.tracking.fusion:TrackFusion",
    "detector_selector": "vslot.tracking.detector_selection:DetectorSelector",
    "detector_selection_config": "vslot.tracking.detector_selection:DetectorSelectionConfig",
    "blob_statistics": "vslot.tracking.statistics:BlobStatistics",
    "slot_statistics": "vslot.tracking.statistics:SlotStatistics",
    "id_allocator": "vslot.tracking.ids:IdAllocator",
    # Offline refinement
    "refinement": "vslot.tracking.offline.refiner:Refinement",
    "track_counts": "vslot.tracking.plausibility:TrackCounts",
    "relabeling": "vslot.tracking.offline.linking:Relabeling",
    "track_segment": "vslot.tracking.offline.selection:TrackInterval",
}
