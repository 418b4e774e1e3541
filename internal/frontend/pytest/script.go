package pytest

import "gpushard/internal/base/environ"

// In returns env as the pytests of a script need it, apart from the hook.
func (*Server) In(env environ.Env) environ.Env { return WithCommonHashSeed(env) }
