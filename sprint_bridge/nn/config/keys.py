"""What becomes of each top-level option. docs/options.md lists the same, and a test compares."""

HONOURED = frozenset(
    """
    action configfile task maxSegmentLength log log_verbosity device mixed_precision distributed
    bfloat16_products
    worker_timeout tensor_float_32 deterministic_train

    network get_network initialize_from_json initialize_from_model dump_json behavior_version
    num_inputs num_outputs extern_data target target_vocab loss window context_window
    sprint_interface_dataset_opts segment_transform forward_output_layer pretrain
    pretrain_construction_algo pretrain_repetitions pretrain_learning_rate front_end labels blank
    appended_inputs

    model load load_epoch epoch start_epoch num_epochs import_model_train_epoch1
    preload_from_files save_interval save_minutes save_retry_seconds save_epoch1_initial_model
    cleanup_old_models ctc_prior_file tensorboard_dir learning_curves init_train_epoch_posthook

    train dev eval eval_datasets dev_fraction sprint_trainer_exec_path buffer_megabytes
    batching partition_epoch chunking min_chunk_size chunk_eval batch_size max_seqs max_seq_length
    batch_size_eval max_seqs_eval max_seq_length_eval inc_seq_length seq_drop shuffle_batches
    subsample_alignment on_bad_segment stop_on_nonfinite_train_score check_frame_order
    random_seed seq_train_parallel

    optimizer adam nadam adadelta adagrad rmsprop momentum optimizer_epsilon gradient_clip
    gradient_clip_global_norm gradient_noise accum_grad_multiple_step

    learning_rate learning_rates learning_rate_file learning_rate_control min_learning_rate
    dynamic_learning_rate
    learning_rate_decay learning_rate_growth learning_rate_control_error_measure
    learning_rate_control_min_num_epochs_per_new_lr
    learning_rate_control_relative_error_relative_lr newbob_learning_rate_decay
    newbob_learning_rate_growth newbob_error_threshold newbob_relative_error_threshold
    newbob_relative_error_grow_threshold newbob_relative_error_div_by_old
    newbob_multi_num_epochs newbob_multi_update_interval use_learning_rate_control_always

    prior_file prior_scale scorer_backend scorer_precision allow_random_model_init
    SprintInterfacePythonFeatureScorer trust_code rasr_input
    onnx_layout onnx_lengths onnx_output_lengths onnx_output_kind

    output_file forward_override_hdf_output eval_output_file eval_output_file_per_seq loss_name
    output_per_seq_format output_per_seq_file_format save_returnn_checkpoints
    """.split()
)

# What a system stores of its ONNX model. A system is data, so it can set no others.
OF_ONNX_MODEL = frozenset(
    """
    front_end labels blank num_inputs forward_output_layer onnx_layout onnx_lengths
    onnx_output_lengths onnx_output_kind
    """.split()
)

# What a stage of the network can set by its entry `#config`.
BY_STAGE = frozenset(
    """
    chunking min_chunk_size chunk_eval batch_size max_seqs max_seq_length batch_size_eval
    max_seqs_eval max_seq_length_eval seq_drop shuffle_batches

    optimizer adam nadam adadelta adagrad rmsprop momentum optimizer_epsilon gradient_clip
    gradient_clip_global_norm gradient_noise accum_grad_multiple_step learning_rate
    dynamic_learning_rate
    """.split()
)

# What may differ between the workers of one run: their machine's devices, files and logs.
BY_WORKER = frozenset(
    """
    action configfile task log log_verbosity device distributed worker_timeout buffer_megabytes
    train dev eval eval_datasets sprint_trainer_exec_path target_vocab prior_file model load
    import_model_train_epoch1 preload_from_files initialize_from_json learning_rate_file
    ctc_prior_file tensorboard_dir dump_json network
    """.split()
)

HARMLESS = frozenset(
    """
    use_tensorflow cache_size multiprocessing update_on_device extract
    forward_batch_size log_batch_size tf_log_memory_usage tf_log_dir
    tf_session_opts store_metadata_mod_step store_tf_profile debug_mode
    debug_print_layer_output_template debug_print_layer_output_shape
    debug_add_check_numerics_on_output debug_add_check_numerics_ops debug_grad_summaries
    debug_save_updater_vars search_output_layer
    sprint_enable_auto_thread_pool EnableAutoNumpySharedMemPickling
    debug_print_layer_output debug_runtime_sanity_checks debug_rec_layer debug_shell_in_runner
    debug_shell_in_runner_step debug_objective_loss_summaries debug_unnormalized_loss_summaries
    log_format log_grad_norm calculate_exp_loss watch_memory
    check_unsupported_device tf_run_options optimizer_use_locking flat_net_construction
    optimize_move_layers_out conv_pad_seq_len_to_power inf_value tf_native_ctc_zero_infinity
    restart_after_num_net_reinit use_train_proc_manager patch_atfork exclude seq_drop_freq
    """.split()
)

_SEVERAL_DEVICES = (
    'Theano-era data parallelism is replaced by tf.distribute: set `device = "gpu:all"` or start '
    "several workers, as docs/distributed.md shows."
)
_OTHER_OPTIMIZER = "This update rule is not offered; choose one with `optimizer`."
_NOT_OFFERED = "It would change training and is not offered; remove it."

# Option: (the values that mean "off" besides None, False and 0; what to do instead).
REFUSED_IN_TRAINING: dict[str, tuple[tuple[object, ...], str]] = {
    **dict.fromkeys(("share_batches", "update_batch_size"), ((), _SEVERAL_DEVICES)),
    "reduction_rate": ((1,), _SEVERAL_DEVICES),
    **dict.fromkeys(
        ("use_horovod", "distributed_tf", "torch_distributed"),
        ((), "Start several workers instead, as docs/distributed.md shows."),
    ),
    **dict.fromkeys(
        ("adasecant", "smorms3", "momentum2", "nesterov_momentum", "adamax", "eve"),
        ((), _OTHER_OPTIMIZER),
    ),
    **dict.fromkeys(
        (
            "gradient_clip_norm",
            "gradient_clip_avg_norm",
            "gradient_nan_inf_filter",
            "maximize_grad_norm",
            "global_norm_tag",
            "decouple_constraints",
            "param_variational_noise",
            "chunking_variance",
            "min_seq_length",
            "max_pad_size",
            "shuffle_frames_of_nseqs",
            "reset_updater_vars_mod_step",
            "reinit_network_each_epoch",
            "gradient_clip_global_norm_tag",
            "grad_norm_to_clip_to_zero",
            "param_dropout",
            "extra_updates",
            "use_last_best_model",
            "eval_use_train_flag",
            "train_in_eval",
            "search_train_network_layers",
            "init_new_network_callback",
            "dataset_pipeline",
            "use_dummy_datasets",
            "pretrain_greedy",
        ),
        ((), _NOT_OFFERED),
    ),
    "dry_run": ((), "To train without saving anything, leave `model` out."),
    "on_size_limit": (("ignore",), "Set `chunking` and `chunk_eval` instead."),
    "pretrain_copy_output_layer": ((True, "ifpossible"), _NOT_OFFERED),
    "truncation": ((-1,), "Gradients always span the whole chunk; set `chunking` instead."),
    "start_batch": (("auto",), "Resuming in mid-epoch is automatic; remove it."),
}
ON_BY_DEFAULT = ("pretrain_copy_output_layer",)  # so False is not neutral

REFUSED: dict[str, tuple[tuple[object, ...], str]] = {
    "use_theano": ((), "Theano models differ in layers and weights; only TensorFlow's load."),
    "backend": (("tensorflow",), "Only TensorFlow's network dictionaries run, not PyTorch's."),
    "get_model": ((), "Give `network` a dictionary, or a function that returns a Keras model."),
    "sparse_input": ((), "Features are vectors."),
    "default_input": (("data",), "Call the features `data`, or give the layers a `from`."),
    **dict.fromkeys(
        ("startup_callback", "wrap_tf_session", "forward_callback"),
        ((), "It needs RETURNN's own objects; remove it."),
    ),
    "hidden_size": ((), "Describe the layers in `network`."),
    "load_ignore_missing_vars": ((), "Use `preload_from_files` with `ignore_missing`."),
    "sprint_interface_custom_dataset": (
        (),
        "It needs RETURNN's dataset classes; write it as a `segment_transform` function.",
    ),
}

KNOWN = HONOURED | HARMLESS | set(REFUSED) | set(REFUSED_IN_TRAINING)
