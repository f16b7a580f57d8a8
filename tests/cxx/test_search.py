"""Parameter names are found in sources as they are written."""

import pytest

from cubinet.cxx import agreed_names, find_declarations


@pytest.mark.parametrize(
    "source",
    [
        'void run(const char* url = "https://host/", int n = 1) {}',
        'void run(const char* url = "/*;{", int n = 1\'000) {} // it\'s "',
        'void run(const char* url = R"x(a"//\n)x", int n = \'"\') {}',
        'const char* a = "/*"; void run(const char* url /* "a */, // it\'s\n int n);',
        "template <class T = float> T* run(const char* url, int n) {}",
    ],
)
def test_literals_comments_and_results_hide_no_name(source):
    assert agreed_names(find_declarations([source.encode()], "run", launcher=True), 2) == ["url", "n"]
