/* Words for a verdict on a critical thread. */
#pragma once

#include "lib/model/diagnosis.h"

/* The summary, without its capital letter and full stop. */
char *phrase_critical_verdict(const Diagnosis *diagnosis, const Verdict *verdict);
/* 'thread 7 "audio" and thread 9'; NULL if no thread was left out. */
char *phrase_background(const Diagnosis *diagnosis, const Verdict *verdict);
