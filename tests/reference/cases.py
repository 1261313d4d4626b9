"""Small networks and settings whose results RETURNN has given; see make_returnn_reference.py."""

INPUTS, CLASSES = 6, 5
LENGTHS = (1, 2, 13, 14, 15)


def chain(*layers, **others):
    """Stacks layers named l0, l1, ... under a softmax."""
    network = {
        f"l{index}": {"from": f"l{index - 1}" if index else "data", **layer}
        for index, layer in enumerate(layers)
    }
    top = {"class": "softmax", "loss": "ce", "from": f"l{len(layers) - 1}"}
    return {**network, "output": top, **others}


def of(kind, /, **options):
    return {"class": kind, **options}


def blstm(unit, **options):
    rec = of("rec", unit=unit, n_out=4, **options)
    joined = of("copy", **{"from": ["l0", "bw"]})
    return chain(rec, joined, bw={**rec, "direction": -1, "from": "data"})


def linear(n_out=4, activation=None, **options):
    return of("linear", n_out=n_out, activation=activation, **options)


def conv(size, padding="same", n_out=4, **options):
    return of("conv", filter_size=size, padding=padding, n_out=n_out, activation=None, **options)


def from_(*names):
    return {"from": list(names)}


IMAGE, FLAT = of("split_dims", axis="F", dims=(-1, 1)), of("merge_dims", axes="static")
POSITIONS = of("relative_positional_encoding", n_out=4, clipping=3, **from_("l0"))
ATTENTION = of("self_attention", n_out=6, num_heads=2, total_key_dim=8)
ACTIVATIONS = "relu tanh sigmoid swish gelu elu selu relu6 leaky_relu softplus softsign abs".split()
NORMALISED_LSTMS = {
    "global": {"forget_bias": 1.0},
    "joined": {"global_norm": False, "global_norm_joined": True, "cell_norm": False},
    "gates": {"global_norm": False, "per_gate_norm": True, "cell_norm_in_output": False},
    "concat": {"global_norm": False, "with_concat": True, "hidden_norm": True},
}
# These differ from nativelstm2 only in how their weights are stored.
OTHER_UNITS = "nativelstm lstmp standardlstm basiclstm lstmblock".split()

NETWORKS = {
    **{unit: blstm(unit) for unit in ("nativelstm2", *OTHER_UNITS)},
    "forget_bias": blstm("standardlstm", unit_opts={"forget_bias": 0.3}),
    "activations": chain(*(linear(activation=name) for name in ACTIVATIONS)),
    "dense": chain(
        of("hidden", n_out=7, activation="relu", with_bias=False),
        of("dropout", dropout=0.3),
        of("activation", activation="tanh"),
    ),
    "combine": chain(
        linear(6),
        *(
            of("combine", kind=kind, **from_(f"l{i}", "data"))
            for i, kind in enumerate(["add", "sub", "mul", "average"])
        ),
    ),
    "eval": chain(
        linear(6, "sigmoid"),
        of(
            "eval",
            eval="a * safe_log(source(0)) + tf.nn.relu(source(1))",
            eval_locals={"a": 0.3},
            **from_("l0", "data"),
        ),
    ),
    "gating": chain(linear(8), of("gating", activation="tanh"), of("layer_norm")),
    "time_norm": chain(linear(4, "tanh"), of("norm", axes="T", epsilon=1e-3)),
    "reuse": chain(linear(6, "tanh"), linear(6, "tanh", reuse_params="l0")),
    "window": chain(of("window", window_size=4), of("merge_dims", axes="except_time")),
    "window_stride": chain(
        of("window", window_size=3, window_left=2, window_right=0, stride=3), FLAT
    ),
    "window_valid": chain(of("window", window_size=3, padding="valid"), FLAT),
    "conv": chain(conv((4,), with_bias=True), conv((3,), dilation_rate=2), conv((3,), "valid")),
    "conv_stride": chain(conv((5,), strides=3), conv((4,), strides=2)),
    "conv_groups": chain(conv((3,), n_out=12, groups=6), conv((2,), n_out=4, groups=2)),
    "conv_2d": chain(
        IMAGE,
        conv((3, 3), n_out=2),
        of("pool", mode="max", pool_size=(1, 2), padding="same"),
        conv((3, 2), strides=(3, 2)),
        FLAT,
    ),
    "pool": chain(
        of("pool", mode="avg", pool_size=(3,), strides=2, padding="same"),
        of("pool", mode="max", pool_size=(3,), strides=2, padding="same"),
    ),
    "pool_valid": chain(of("pool", mode="max", pool_size=(2,))),
    "transposed_conv": chain(
        conv((3,), strides=3), of("transposed_conv", filter_size=[3], n_out=4, activation="swish")
    ),
    "transposed_overlap": chain(
        conv((2,), strides=2), of("transposed_conv", filter_size=[5], strides=[2], n_out=4)
    ),
    "transposed_valid": chain(
        of(
            "transposed_conv",
            filter_size=[3],
            strides=[1],
            padding="valid",
            remove_padding=1,
            n_out=4,
        )
    ),
    "batch_norm": chain(linear(), of("batch_norm"), linear(activation="relu", batch_norm=True)),
    "batch_norm_frozen": chain(
        IMAGE,
        conv((3, 3), n_out=2),
        of(
            "batch_norm",
            momentum=0.1,
            epsilon=1e-5,
            update_sample_only_in_training=True,
            delay_sample_update=True,
            param_version=2,
            masked_time=False,
        ),
        FLAT,
    ),
    "attention": chain(linear(6), {**ATTENTION, "key_shift": "positions"}, positions=POSITIONS),
    "attention_fixed": chain(
        linear(6),
        {**ATTENTION, "key_shift": "positions", "attention_left_only": True},
        positions={**POSITIONS, "fixed": True},
    ),
    "swap_axes": chain(
        of("split_dims", axis="F", dims=(2, 3)),
        of("swap_axes", axis1="s:1", axis2="f"),
        linear(),
        FLAT,
    ),
    "split_time": chain(
        of("split_dims", axis="T", dims=(-1, 3)), of("merge_dims", axes=["s:1", "f"])
    ),
    "merge_time": chain(
        of("pool", mode="avg", pool_size=(2,), padding="same"),
        of("split_dims", axis="F", dims=(2, 3)),
        of("merge_dims", axes=["T", "s:1"]),
    ),
    "slice": chain(
        of("slice", axis="F", slice_start=1, slice_end=5),
        of("slice", axis="T", slice_start=1, slice_end=-1, slice_step=2),
    ),
    "pad": chain(
        IMAGE,
        of("pad", axes=("s:0", "s:1"), padding=[(2, 1), (1, 1)], value=0.5),
        conv((4, 3), "valid", n_out=2),
        FLAT,
    ),
    "reduce": chain(
        of("reduce", mode="avg", axes="T"),
        of("combine", kind="sub", **from_("data", "l0")),
        of("split_dims", axis="F", dims=(2, 3)),
        of("reduce", mode="max", axes="s:1"),
    ),
    "reinterpret_data": chain(linear(), of("reinterpret_data", size_base="data")),
    "subnetwork": chain(
        linear(6),
        of(
            "subnetwork",
            subnetwork={
                "inner": linear(6, "tanh", **from_("data")),
                "output": of("combine", kind="add", **from_("inner", "base:data")),
            },
        ),
    ),
    **{
        f"normalised_lstm_{name}": blstm("layernormvariantslstm", unit_opts=options)
        for name, options in NORMALISED_LSTMS.items()
    },
    "dot": chain(
        linear(6),
        of("reduce", mode="avg", axes="T", keep_dims=True),
        of("dot", red1=2, red2=2, var1=1, var2=1, **from_("data", "l1")),
        of("reinterpret_data", set_axes={"F": 2, "T": 1}, enforce_batch_major=True),
        of("dot", red1=2, red2=1, var1=1, var2=2, **from_("l3", "l1")),
    ),
    "dot_over_time": chain(
        linear(2),
        of("dot", red1="T", red2="T", var1="F", var2="F", **from_("l0", "data")),
        of("merge_dims", axes="except_batch"),
        of("copy", **from_("data", "l2")),
    ),
    "attentive_pooling": chain(
        linear(1),
        of("softmax_over_spatial", energy_factor=0.5),
        {"class": "generic_attention", "weights": "l1", "base": "data", "auto_squeeze": False}
        | from_(),
        of("merge_dims", axes="except_batch"),
        of("combine", kind="sub", **from_("data", "l3")),
    ),
    "expand_and_squeeze": chain(
        of("expand_dims", axis="spatial", dim=2),
        linear(1),
        of("squeeze", axis="F"),
        of("expand_dims", axis="f"),
        FLAT,
    ),
    "slice_nd": chain(
        of("slice_nd", axis="F", start=1, size=3), of("slice_nd", start=1, size=None)
    ),
    "comparison": chain(
        of("eval", eval="tf.math.l2_normalize(source(0), axis=2)"),
        of(
            "eval",
            eval="tf.cast(tf.math.greater_equal(source(0), source(1)), tf.float32) * source(0)",
            **from_("l0", "data"),
        ),
    ),
    "odd_names": chain(
        of("copy", **from_("left-output", "_sub:net")),
        **{
            "left-output": linear(batch_norm=True, **from_("data")),
            "_sub:net": of(
                "subnetwork",
                subnetwork={"in-ner": linear(batch_norm=True), "output": linear(**from_("in-ner"))},
                **from_("data"),
            ),
        },
    ),
    "accumulate_mean": chain(
        of("accumulate_mean", exp_average=0.0), of("combine", kind="sub", **from_("data", "l0"))
    ),
}

# Each trains `TRAINED` for three steps on one batch.
TRAINED = chain(
    of("rec", unit="standardlstm", n_out=3, L2=0.05), linear(activation="tanh", L2=0.01)
)
UPDATES = {
    "sgd": {},
    "momentum": {"momentum": 0.9},
    "adam": {"adam": True, "optimizer_epsilon": 0.1},
    "adam_betas": {"optimizer": {"class": "Adam", "beta1": 0.5, "epsilon": 1e-3}},
    "adadelta": {"adadelta": True, "optimizer_epsilon": 1e-3},
    "adagrad": {"adagrad": True},
    "rmsprop": {"rmsprop": 0.8, "momentum": 0.5, "optimizer_epsilon": 1e-3},
    "clip": {"gradient_clip": 0.2, "gradient_clip_global_norm": 3.0},
    "accumulate": {"accum_grad_multiple_step": 2, "adam": True, "optimizer_epsilon": 0.1},
}


def with_loss(**options):
    return {"network": {**TRAINED, "output": {**TRAINED["output"], **options}}}


UPDATES |= {
    "focal": with_loss(loss_opts={"focal_loss_factor": 2.0}),
    "smoothing": with_loss(loss_opts={"label_smoothing": 0.2}),
    "focal_smoothing": with_loss(loss_opts={"label_smoothing": 0.2, "focal_loss_factor": 2.0}),
    "normalised": with_loss(loss_opts={"use_normalized_loss": True}, loss_scale=3.0),
    "mse": with_loss(loss="mse", target="data", activation=None, **{"class": "linear"}),
    "ctc": with_loss(loss="ctc", target="orth", loss_opts={"use_native": False}),
    "two_losses": {
        "network": {**TRAINED, "side": of("softmax", loss="ce", loss_scale=0.3, **from_("l0"))}
    },
    "frozen": {"network": {**TRAINED, "l1": {**TRAINED["l1"], "trainable": False}}},
    "batch_norm": {"network": chain(linear(), of("batch_norm", momentum=0.3))},
}

ORDERS = (
    "default reverse random random:2 sorted sorted_reverse laplace laplace:3 laplace:.5 "
    "sort_bin_shuffle:3 sort_bin_shuffle:.4 sort_bin_shuffle_x2:.4"
).split()
ORDER_LENGTHS = [(index * 7) % 11 + 1 for index in range(23)]

DEV_SCORES = [3.0, 2.5, 2.49, 2.2, 2.3, 2.29, 2.0, 1.995, 1.99, 1.7, 1.7, 1.6]
NEWBOB = {"learning_rate": 0.01, "newbob_learning_rate_growth": 1.1}
MULTI = {**NEWBOB, "learning_rate_control": "newbob_multi_epoch", "newbob_multi_num_epochs": 2}
RATE_CONTROLS = {
    "constant": {"learning_rate": 0.01, "learning_rates": [0.1, 0.2]},
    "relative": {**NEWBOB, "learning_rate_control": "newbob", "min_learning_rate": 0.002},
    "absolute": {**NEWBOB, "learning_rate_control": "newbob_abs", "newbob_error_threshold": -0.25},
    "by_old": {
        **NEWBOB,
        "learning_rate_control": "newbob_rel",
        "newbob_relative_error_div_by_old": True,
        "newbob_relative_error_threshold": -0.13,
    },
    "multi": {**MULTI, "newbob_relative_error_threshold": -0.05},
    "published": {
        **MULTI,
        "learning_rates": [0.003, 0.006, 0.01],
        "newbob_multi_update_interval": 1,
        "newbob_learning_rate_decay": 0.9,
        "newbob_relative_error_threshold": -0.04,
        "newbob_relative_error_grow_threshold": -0.07,
        "learning_rate_control_min_num_epochs_per_new_lr": 3,
        "learning_rate_control_relative_error_relative_lr": True,
    },
}

DEEP = {
    "source": of("copy", **from_("data")),
    **{
        f"{side}{level}": linear(
            **(from_(f"fw{level - 1}", f"bw{level - 1}") if level else from_("source"))
        )
        for level in range(3)
        for side in ("fw", "bw")
    },
    "output": of("softmax", loss="ce", **from_("fw2", "bw2")),
}
PRETRAININGS = {
    "from_output": {"pretrain": "default", "pretrain_repetitions": 2},
    "from_input": {"pretrain": "default", "pretrain_construction_algo": "from_input"},
}
