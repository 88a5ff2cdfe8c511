"""The words by which the headers of trial lists, keys and score files name their columns."""


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


MODEL_NAMES = _words(
    "model model_id enroll enrol enroll_id enrol_id enrollment enrolment enrollment_id enroll_file enrol_file "
    "enroll_wav enroll_utt ref_file reference known file1 utt1 wav1 audio1 path1 spk speaker speaker_id "
    "bio_ref_template_id"
)
TEST_NAMES = _words(
    "test test_id recording recording_id segment segment_id utterance utterance_id utt utt_id probe test_file "
    "test_wav test_utt com_file questioned file2 utt2 wav2 audio2 path2 filename file probe_template_id probe_key "
    "evaluation_file_id"
)
LABEL_NAMES = _words(
    "label labels target_type trial_type target is_target same_speaker asv_label key truth ground_truth y_true"
)
SCORE_NAMES = _words("score scores llr similarity cosine y_score")
MODEL_SPEAKER_NAMES = _words(
    "model_speaker enroll_speaker enrol_speaker enroll_spk known_speaker speaker1 spk1 bio_ref_subject_id claimed_id"
)
TEST_SPEAKER_NAMES = _words("test_speaker test_spk questioned_speaker speaker2 spk2 probe_subject_id real_id")
RATIO_NAMES = _words("lr log_lr log10_lr likelihood_ratio")
SPOOFING_NAMES = _words("asv_score sasv_score cm_score sasv_label cm_label")
HEADER_NAMES = (
    *MODEL_NAMES,
    *TEST_NAMES,
    *MODEL_SPEAKER_NAMES,
    *TEST_SPEAKER_NAMES,
    *LABEL_NAMES,
    *SCORE_NAMES,
    *RATIO_NAMES,
    *SPOOFING_NAMES,
)
