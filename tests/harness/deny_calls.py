"""Runs a command under a seccomp filter that fails some system calls with EPERM.

Usage: deny_calls.py RULE[,RULE...] COMMAND...
A rule is NAME, or NAME:INDEX=VALUE for the calls whose argument INDEX equals VALUE.
"""

import ctypes
import errno
import os
import re
import sys

SCMP_ACT_ALLOW = 0x7FFF0000
SCMP_ACT_ERRNO = 0x00050000
SCMP_CMP_EQ = 4


class Comparison(ctypes.Structure):
    _fields_ = [("index", ctypes.c_uint), ("operator", ctypes.c_int), ("data", ctypes.c_uint64 * 2)]


seccomp = ctypes.CDLL("libseccomp.so.2")
seccomp.seccomp_init.restype = ctypes.c_void_p
context = ctypes.c_void_p(seccomp.seccomp_init(SCMP_ACT_ALLOW))
for rule in sys.argv[1].split(","):
    name, *condition = re.split("[:=]", rule)
    index, value = map(int, condition or (0, 0))
    assert 0 == seccomp.seccomp_rule_add_array(
        context,
        SCMP_ACT_ERRNO | errno.EPERM,
        seccomp.seccomp_syscall_resolve_name(name.encode()),
        1 if condition else 0,
        ctypes.byref(Comparison(index, SCMP_CMP_EQ, (value, 0))),
    )
assert seccomp.seccomp_load(context) == 0
os.execvp(sys.argv[2], sys.argv[2:])
