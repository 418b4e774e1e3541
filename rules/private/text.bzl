"""Words for scripts and for errors."""

def quote(word):
    """Returns a word quoted for a shell."""
    return "'" + word.replace("'", "'\\''") + "'"

def refuse(macro, name, attribute, problem):
    """Stops loading, and names the target and the attribute at fault."""
    fail("%s //%s:%s: attribute '%s' %s" % (macro, native.package_name(), name, attribute, problem))

def refuse_value(macro, name, attribute, expected, value):
    """Like refuse, for a value that is not what was expected."""
    refuse(macro, name, attribute, "must be %s, not %r" % (expected, value))
