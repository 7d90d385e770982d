"""Class names that would do harm as markup, a formula or a template."""

SCRIPT = "<script>document.title='ran'</script><img src=/stolen>"
# For the four classes that the scenes hold, and for one that they do not.
HOSTILE = {
    "pedestrian": SCRIPT,
    "car": "=1+1",
    "truck": r"$\oops$ {{7*7}}",
    "bus": "_" + "long" * 40,
    "van": '"><script>',
}


def renamed(classes):
    return tuple(HOSTILE.get(name, name) for name in classes)
