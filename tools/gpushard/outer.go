package main

import "gpushard/internal/engine/session"

// joinScript makes this command a part of the 'gpushard exec' that it runs under, if there is one.
func (a *app) joinScript() {
	if a.outer != nil {
		return
	}
	if a.outer = session.FindOuter(a.env); a.outer != nil {
		a.env = a.outer.ForTests(a.env)
	}
}
