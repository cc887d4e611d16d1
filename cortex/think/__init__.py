"""THINK: a task's own sentences, sorted into a program. The same task always gives the same program."""

from cortex.think.program import Program, compile_program, program_for_proxy, prompt_for

__all__ = ["Program", "compile_program", "program_for_proxy", "prompt_for"]
