"""One module for each question. Its `answer(case)` reads the evidence and changes nothing."""
