package explain

import (
	"strings"

	"gpushard/internal/cache/fingerprint"
)

// identity is what stays the same of an action from one build to the next.
type identity struct {
	label, mnemonic, output fingerprint.Ref
	writesTestXML           bool
}

func identityOf(a *fingerprint.Action) identity {
	return identity{a.Label, a.Mnemonic, a.Output, a.Is(fingerprint.WritesTestXML)}
}

// matchActions finds each action in the earlier build, if need be in another configuration.
func (t *tracer) matchActions() {
	t.matches = make([]*fingerprint.Action, len(t.actions))
	exact := make(map[identity]*fingerprint.Action, len(t.oldActions))
	for i := range t.oldActions {
		// Of a test's attempts, the one that passed is the one that could be cached.
		old := &t.oldActions[i]
		if other := exact[identityOf(old)]; other == nil || other.Is(fingerprint.Failed) {
			exact[identityOf(old)] = old
		}
	}
	var unmatched []int
	for i := range t.actions {
		if t.matches[i] = exact[identityOf(&t.actions[i])]; t.matches[i] == nil {
			unmatched = append(unmatched, i)
		}
	}
	if len(unmatched) == 0 {
		return
	}
	// An action that this build has in both configurations has gained one, not changed.
	for i := range t.actions {
		delete(exact, identityOf(&t.actions[i]))
	}
	anyConfiguration := make(map[looseIdentity]*fingerprint.Action, len(exact))
	for i := range t.oldActions {
		if old := &t.oldActions[i]; exact[identityOf(old)] == old {
			if loose := t.looseIdentityOf(old); anyConfiguration[loose] == nil || old.Age < anyConfiguration[loose].Age {
				anyConfiguration[loose] = old
			}
		}
	}
	for _, i := range unmatched {
		t.matches[i] = anyConfiguration[t.looseIdentityOf(&t.actions[i])]
	}
}

type looseIdentity struct {
	identity
	belowConfiguration string
	// forTools keeps a target that is now needed as a tool from passing for the same one, rebuilt.
	forTools bool
}

func (t *tracer) looseIdentityOf(a *fingerprint.Action) looseIdentity {
	loose := looseIdentity{identity: identityOf(a)}
	loose.output = 0
	configuration, below := splitOutput(t.build.Text(a.Output))
	loose.belowConfiguration, loose.forTools = below, strings.Contains(configuration, "-exec") || configuration == "host"
	return loose
}

// splitOutput takes bazel-out/CONFIGURATION/REST apart.
func splitOutput(path string) (configuration, rest string) {
	below, ok := strings.CutPrefix(path, "bazel-out/")
	if !ok {
		return "", path
	}
	configuration, rest, _ = strings.Cut(below, "/")
	return configuration, rest
}
