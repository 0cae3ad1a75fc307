"""Typed reasons. Code decides by `Why`, and only displays read the sentences."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, unique

_RECORD_AGAIN = "\nrecord again with `maskwright record -- COMMAND`"


@dataclass(frozen=True)
class Reason:
    why: Why
    args: tuple[str | float | Reason, ...] = ()

    def __str__(self) -> str:
        return self.why.value.format(*self.args)


@unique
class Why(Enum):
    """Calling a member with the arguments of its sentence gives a Reason."""

    def __call__(self, *args: str | float | Reason) -> Reason:
        return Reason(self, args)

    # Why contents are unavailable. Each completes "the contents of `x` ...".
    NEVER_WRITTEN = "were never written"
    FROM_UNWRITTEN = "come from memory that was never written"
    PARTLY_KNOWN = "come from memory that is only partly known"
    TOO_COSTLY = "would take too long to compute without a GPU"
    NOT_COMPUTED = "depend on a number that was not computed"
    NOT_RECORDED = "were not kept with the call"
    NOT_SAVED = "were loaded after a tensor was saved without its values"
    RELEASED = "were not kept after the launch"
    RESIZED = "were not kept when the tensor was resized"
    FROM_UNCOMPILED = "come from `{}`, which does not compile"
    FROM_FAILED_OP = "come from `{}`, which fails on a CPU: {}"
    FROM_NATIVE_KERNEL = "come from a {} kernel, which is not run"
    FROM_VENDOR_LIBRARY = "come from the GPU vendor's library, which is not run"
    NOT_EXECUTED = "are written by `{}`, and could not be computed"
    BY_ORDER = "depend on the order in which the programs of `{}` run"
    BY_WINNER = "depend on which autotune config of `{}` wins"
    BY_TUNING = "depend on how often the autotuner runs `{}`"

    # Why a site is unknown, or its counts are estimates.
    ANALYSIS_FAILED = "Maskwright failed on this kernel: {}"
    UNSUPPORTED = "`{}` is not supported"
    UNSUPPORTED_TYPE = "values of type {} are not followed"
    UNSUPPORTED_CONSTANT = "a constant of this form is not supported"
    UNSUPPORTED_COMBINER = "the function of a reduction or scan is not supported"
    SHARED_MEMORY = "shared memory is not followed"
    WARP_PARTITION = "it comes from a warp partition"
    UNKNOWN_DESCRIPTOR = "the descriptor's origin is unknown"
    PADDING = "it depends on a descriptor's padding, which may be NaN"
    POLL = "it depends on whether a poll timed out"
    UNDEFINED = "the value is undefined"
    DIVISION_BY_ZERO = "it divides by zero"
    WIDE_SHIFT = "it shifts by more than the type's width"
    BAD_CAST = "it converts a NaN, or a float that the integer type cannot hold"
    UNDEFINED_FLOAT = "it depends on a float result that GPUs leave open"
    ROUNDING = "it depends on how the GPU rounds a float that is close to a whole number"
    UNPROVEN_ASSUMPTION = "the compiler may rely on a `tl.assume` that is not known to hold"
    BOOLEAN_OFFSET = "it adds a boolean to a pointer"
    MIXED_TYPES = "it mixes addresses and numbers"
    GATHER_OUTSIDE = "it gathers outside the tile"
    NO_TENSOR = "its address is in no known tensor"
    LOAD_FROM_NO_TENSOR = "it depends on a load from no known tensor"
    UNKNOWN_ARGUMENT = "it depends on `{}`, whose value is not known"
    UNKNOWN_CONTENTS = "it depends on the contents of `{}`, which {}"
    UNKNOWN_ELEMENTS = "it depends on elements of `{}` whose values are not known"
    READ_OUTSIDE = "it depends on a value read from outside `{}`"
    OWN_WRITES = "it depends on `{}`, which the launch itself writes"
    ATOMIC_RESULT = "it depends on the result of an atomic, and so on the order of programs"
    ATOMIC_ON_UNKNOWN = "it depends on the result of an atomic on unknown values"
    PROGRAM_ORDER = "it depends on the order of programs"
    FAILED_ASSERTION = "an assertion before it stops some programs"
    ENDLESS_LOOP = "its loop waits for another program, or never ends"
    LOOP_BOUNDS = "its loop's bounds are too large"
    LOOP_WRAPS = "its loop's counter may wrap on the last step, and the loop would then go on"
    LOOP_STEP = "its loop has a step that is not positive"
    TOO_BIG = "its index tables are too large for the analysis budget"
    LOOP_BUDGET = "stepping through its loop would take longer than the analysis budget"
    WRITES_BUDGET = "following the launch's writes would take longer than the analysis budget"
    WRITES_TOO_BIG = "the tensors that the launch writes are too large to follow"
    RANDOM_FLOATS = "an address depends on float values, which are not kept with a call"
    FREED = "the storage of `{}` has been freed"
    DESCRIPTOR_REFUSED = "Triton refuses this descriptor: {}"
    ASSUMED = "the launch may depend on a value in line {} of {} that is not known: the values {}"
    SKIPPED_PASSES = "the launch may depend on the passes of a long loop that were skipped"
    NOT_INSTALLED = "the launch may depend on `{}`, which is not installed"
    NOT_DEFINED = "the launch may depend on `{}`, whose definition failed"
    LINE_FAILED = "the launch may depend on line {} of `{}`, which failed"
    WINNER_USED = "the launch may depend on which autotune config of `{}` wins"
    SPECIALISED = "this binary was compiled for `{}` {}, and is launched with one that is not"
    ALIGNED, EQUAL_TO = "as a multiple of 16", "equal to {}"
    INFERRED_FAULT = "out of bounds in an inferred call, but {}; an example comment would settle it"

    # Why an inferred call may be to blame for a fault. Each completes INFERRED_FAULT.
    GUESS_UNCOMPILED = "`{}` does not compile for it"
    GUESS_REJECTED = "the wrapper goes on to reject that call"
    GUESS_ASSUMPTION = "that call breaks an assumption that the kernel states"
    GUESS_DTYPE = "the kernel expects another element type than was guessed"
    GUESS_CONTENTS = "that may come from the invented contents of a tensor"
    GUESS_RAGGED = "only at sizes that the caller may have ruled out"
    GUESS_HUGE = "only at sizes that no caller may have"
    GUESS_RULED_OUT = "its callers make no such call"
    GUESS_RANK = "nothing states the rank of `{}`"
    GUESS_REMAINDER = "only where a division leaves a remainder"
    GUESS_UNRELATED = "the wrapper does not relate the size of `{}` to its other arguments"

    # Why a site is unreached, or a kernel has no launch.
    NO_PROGRAM = "no program of any launch gets here"
    COMPILED_OUT = "compiled out for the constants of every launch"
    NOT_CHECKED = "not checked: {}"
    BOTH = "{}; {}"
    NO_LAUNCH = "no launch was found"
    NO_LAUNCH_YET = "no launch has been found yet"
    NOTHING_RAN = "it was launched, but none of its accesses ran"
    EXAMPLE_FAILED = "the example on line {} failed, and no guess takes its place"
    UNCALLED_HELPER = "no checked launch calls this helper"
    SHARED_HELPER = "it is a helper, and is checked with the files whose kernels call it"
    DOES_NOT_COMPILE = "it does not compile: {}"
    FILE_STOPPED = "running the file stopped at {}"
    INFERENCE_OFF = "nothing in the file launches it, and inference is turned off"
    NO_WRAPPER = "no function here or in its package launches it; add an example comment"
    INFERENCE_BUDGET = "the search for a call ended at its limit (`timeout_s`)"
    INFERENCE_FAILED = "Maskwright's inference failed on `{}`: {}"
    WRAPPER_IMPORT = "importing {}, which launches it, raises {}"
    WRAPPER_UNDEFINED = "`{}` is not defined on this set-up, and so launches nothing here"
    NO_INFERRED_CALL = "no inferred call of `{}` launches it"
    BEST_CALL_IDLE = "the best inferred call, `{}`, launches nothing here"
    BEST_CALL_RAISES = "the best inferred call, `{}`, raises {}"
    BEST_CALL_UNCOMPILED = "the best inferred call, `{}`, does not compile: {}"
    NO_TEST = "no test leads to it"
    NO_PYTEST = "its tests need pytest, which is not installed"
    PYTEST_USAGE = "pytest could not start: {}"
    TESTS_IDLE = "the tests that lead to it never launch it"
    TESTS_CRASHED = "the tests crashed"
    TESTS_BUDGET = "the tests ran out of time (`test_budget_s`)"
    TESTS_MEMORY = "the tests used more than {} MB (`memory_mb`)"
    TEST_IMPORT = "{} could not be imported: {}"
    TEST_SKIPPED = "{} was skipped: {}"
    TEST_SLOW = "{} took too long"
    TEST_TOO_LARGE = "too large to compute without a GPU, within `timeout_s` = {:g}"
    TEST_LACKS_VALUES = "it needs values that {}"
    TEST_STOPPED = "{} stopped at {}"
    TEST_REPLAY = "in a replay of {}, {}"

    # Why a recorded call no longer fits.
    CALL_IDLE = "the call of `{}` no longer launches a kernel of this file"
    CALL_FAILS = "the call of `{}` now fails with {}"
    LAUNCHER_CHANGED = "the code that launches `{}` has changed"
    QUOTED = "{}"  # an exception's own text

    # Why a fix is unsafe.
    MADE_UP_CALL = "it rests on a made-up call alone"
    PADDING_STORED = "what its masked lanes hold reaches line {}"
    REJECTS_CALLS = "calls of another form than the one shown may fail it"
    NOT_FOLDED = "arithmetic on it then takes 32 bits, and the kernel may be slower"
    STILL_REPORTED = "with it, the check reports `{}`"
    FEWER_DECIDED = "with it, fewer of the kernel's accesses are decided"
    FIX_UNCHECKED = "the fixed text could not be checked"
    REDUCTION_MAY_BE_WRONG = "the padding suits another reduction, so the slip may be on line {}"
    MAY_BE_TOO_SMALL = "`{}` may be too small, since line {} goes on in `{}` past the new bound"
    SAME_OVERRUN = "line {} runs past the same bound, and needs a mask too"
    TILE_MAY_SPAN_AXIS = "neither a loop nor the grid follows `{}`, which may have to span an axis"
    SHARED_QUOTIENT = "the quotient may serve as more than the grid"
    MUST_START_AT_ZERO = "it is right only if the tensor always starts as zeros"
    MAY_BE_SLOWER = "it has not been timed"
    NOT_RUN = "the fixed kernel could not be run to see where its masked lanes go"

    # What a check is doing.
    INFERRING = "inferring a call of {}"
    CHECKING_GUESS = "checking an inferred call of {}"
    PROVING = "proving {} for all sizes"
    SEARCHING = "trying other calls of {}"
    REPLAYING_RECORDED = "replaying recorded call {} of {}"
    REPLAYING_TEST = "replaying {} ({})"
    RUNNING_TEST = "running {}"
    PROVING_FIXES = "proving fixes ({} of {})"
    CHECKING_FIXES = "checking the fixed text"
    RUNNING_RULE = "checking for {}"
    COMPILING = "compiling `{}` for {}"

    # Failures, each of which becomes a finding.
    UNREADABLE = "cannot read the file: {}"
    BAD_ENCODING = "the file is not valid {}: save it as UTF-8 or add a coding line"
    BAD_CODING_LINE = "{}: save the file as UTF-8 or give it a valid coding line"
    CALL_RAISES = "this raises in a call that the code means to handle: {}\ncall: {}"
    CALL_UNCOMPILED = "this does not compile in a call that the code means to handle: {}\ncall: {}"
    IN_CONFIG = "{}\nconfig: {}"
    EXAMPLE_SYNTAX = "the example is not valid Python: {}"
    EXAMPLE_RAISED = "the example raised {}"
    EXAMPLE_IDLE = "the example launches no kernel: write a call, as in `{}f(f32[3, 50])`"
    DAMAGED_RECORDING = "the recording {} {}" + _RECORD_AGAIN
    STALE_RECORDING = "the recording {} is stale: {}" + _RECORD_AGAIN
    SCRIPT_BLOCKED = "The script stopped here, because a check does not allow {}."
    SCRIPT_STOPPED = "The script stopped: {}."
    SCRIPT_RAISED = "The script raised {}{}"
    SCRIPT_EXITED = "The script exited with {}."
    SCRIPT_MEMORY = "The script ran out of memory{}"
    SCRIPT_INPUT = "The script waits for input, and a check has none to give."
    BARE_DEVICE = (
        "A CPU build of torch refuses a bare index as a device. "
        'Write `torch.device("cuda", index)`, or use a CUDA build of torch.'
    )
    FOREIGN_TORCH = (
        "This code was generated by a torch whose internals differ from those of the installed {}. "
        "Check it with the torch that generated it.\n{}"
    )
    IMPORT_SYNTAX = "{}:{} has a syntax error: {}"
    IMPORT_MISSING = "{} (looked for by {})"
    IMPORT_FAILED = "The import failed: {}"
    PARTIAL_IMPORT = "`{}` was imported only in part. {}"
    STOOD_IN = "`{}` is not installed for {}. The check goes on, and doubts whatever uses it."
    RAISED_AT = "{}\nRaised at {}:{}."
    BLOCKED = "Blocked {}: a check has no effects outside itself."
    TRIED_AT = "{}\nTried at {}:{}."
    LOOP_SHORTENED = (
        "This loop was ended after {:,} of its {:,} passes, since each made the same launches. "
        "Counts cover the passes that ran."
    )
    INTERNAL = "Maskwright itself failed on this file"
    WITH_DETAIL = "{}\n{}"

    # Why a check was stopped. The first argument is HERE, DURING or empty.
    HERE = " here"
    DURING = " ({})"
    STILL_RUNNING = "the code was still running{} after {} s, and was stopped"
    STILL_LAUNCHING = "the script was still launching kernels after {1} s, and was stopped{0}"
    OVER_MEMORY = "the code had used more than {1} MB{0}, and was stopped"
    CRASHED = "the process crashed{}: {}"
    EXITED = "the code ended its process{}, with status {}"
    RAISE_TIMEOUT = "{}\nif it needs longer, raise `timeout_s` in [tool.maskwright]"
    RAISE_MEMORY = "{}\nif it needs more, raise `memory_mb` in [tool.maskwright]"
    USE_EXAMPLE = (
        "{}\nan example comment checks a kernel without running the script; "
        "or raise `timeout_s` in [tool.maskwright]"
    )

    # Why a wrapper's results were not compared.
    JUDGING = "judging the results of {}"
    RESULT_UNKNOWN = "the values of {} {}"
    RESULT_RANDOM = "its results are random"
    RESULT_RAISED = "`{}` raises {}"
    RESULT_TOO_LARGE = "its calls are too large to compute"
    NOT_SMOOTH = "differences of its forward pass neither confirm nor refute its gradients"
    NO_SOUND_CALL = "no call was found whose launches are all in bounds"
    NO_KERNEL_LAUNCHED = "it launched no kernel"
    NO_RESULTS = "it neither returns nor changes a tensor"
    REFERENCE_UNFIT = "`{}` is not told the value of `{}`"
    REFERENCE_UNCLEAR = "it neither agrees with `{}` nor differs beyond doubt"
    REFERENCE_UNCONFIRMED = "`{}` may be its reference, but agrees on no call"
    COMPARING_TESTS = "computing what the tests compare"
    JUDGING_BUDGET = "the work allowed by `timeout_s` was spent"
    BAD_REFERENCE = "this reference cannot be used: {}"
    REFERENCE_FORM = "write it as `wrapper(x, y) == expression`"
    REFERENCE_ARGUMENTS = "`{}` does not take these arguments"
    REFERENCE_UNDEFINED = "`{}` is not defined in this file"

    # Mistakes in the settings.
    BAD_TOML = "this is not valid TOML: {}"
    WRONG_TABLE = "the settings belong under `[tool.maskwright]`"
    UNKNOWN_SETTING = "unknown setting `{}`; {}"
    UNKNOWN_CODE = "unknown code `{}` in `{}`; {}"
    DID_YOU_MEAN, CHOICES = "did you mean `{}`?", "the choices are {}"
    BAD_VALUE = "`{}` must be {}, not {}"
    A_TABLE = 'a table, such as {{ race = "error" }}'
    A_SEVERITY = '"error", "warning" or "hint"'
    FIXED_SEVERITY = "`{}` says that a check did not finish, so its severity cannot be set"
    A_FLAG, A_COUNT = "true or false", "a whole number above 0"
    A_LIST = 'a list of strings, such as ["a", "b"]'
    A_TARGET = 'a GPU architecture, such as "sm_90" or "gfx942", or a list of them'
    SECONDS, POSITIVE_SECONDS = "a number of seconds, 0 or more", "a number of seconds above 0"
