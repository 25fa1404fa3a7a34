"""A string that exists on only some paths is never read on the others."""

import pytest

import vitrify


def shouts(a, b):
    count = 0
    for i in range(len(a)):
        for j in range(len(b)):
            if a[i].upper() == b[j]:
                count += 1
    return count


def lowered(word):
    for i in range(1, len(word)):
        if "A" <= word[i] <= "Z":
            word = word[:i] + chr(ord(word[i]) + 32) + word[i + 1 :]
    return word


def sentence(text):
    return " ".join(lowered(word) for word in text.split())


@pytest.mark.parametrize("backend", [None, "reference"])
def test_text_that_rides_in_a_choice(backend):
    pairs = [("daBcd", "ABC"), ("d\xe9\xdfa", "\xc9A"), ("a", "")]
    texts = [("Ada lovelace",), ("ADA LOVE",), ("aB c",)]
    for function, calls in ((shouts, pairs), (sentence, texts)):
        static = vitrify.to_static(function, backend=backend)
        assert [static(*each) for each in calls] == [function(*each) for each in calls]
