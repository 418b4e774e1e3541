package store

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"gpushard/internal/base/console"
)

// renewAhead keeps a token from expiring on its way to the server.
const renewAhead = 30 * time.Second

// credentials holds the headers of every request, and fetches them again when they expire.
type credentials struct {
	endpoint Endpoint
	// lock guards the fields below. It is a channel so that a caller can stop waiting for another's helper.
	lock  chan struct{}
	grant *grant
	// failure is kept, so that callers who were waiting do not each run a broken helper.
	failure error
}

// grant is one fetch of the headers.
type grant struct {
	headers http.Header
	// renewAt is zero for headers that never change.
	renewAt time.Time
	// accepted is set once the server has taken them, and lapsed when it refuses them after that.
	accepted, lapsed atomic.Bool
}

func newCredentials(endpoint Endpoint) *credentials {
	return &credentials{endpoint: endpoint, lock: make(chan struct{}, 1)}
}

// use calls send with the headers, and once more with new ones if they lapsed before their time.
// Headers that the server never took are not fetched again, since a helper may prompt.
func (c *credentials) use(ctx context.Context, send func(http.Header) error) error {
	for retried := false; ; retried = true {
		used, err := c.current(ctx)
		if err != nil {
			return err
		}
		err = send(used.headers)
		if used.renewAt.IsZero() {
			return err
		}
		switch {
		case err == nil || errors.Is(err, ErrNotFound):
			used.accepted.Store(true)
		case errors.Is(err, errUnauthenticated) && used.accepted.Load() && !retried:
			used.lapsed.Store(true)
			continue
		}
		return err
	}
}

func (c *credentials) current(ctx context.Context) (*grant, error) {
	select {
	case c.lock <- struct{}{}:
		defer func() { <-c.lock }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if g := c.grant; g != nil && !g.lapsed.Load() && (g.renewAt.IsZero() || time.Now().Before(g.renewAt)) {
		return g, nil
	}
	if c.failure != nil {
		return nil, c.failure
	}
	headers, expires, err := c.endpoint.requestHeaders(ctx)
	if err != nil && ctx.Err() == nil {
		c.failure = fmt.Errorf("%w: %w", errCredentials, err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errCredentials, err)
	}
	c.grant = &grant{headers: headers}
	if !expires.IsZero() {
		// Round(0) compares by the wall clock, which runs on while a machine sleeps.
		c.grant.renewAt = expires.Add(-min(renewAhead, time.Until(expires)/2)).Round(0)
	}
	return c.grant, nil
}

// requestHeaders returns the headers of every request, and when they expire, if ever. As in Bazel, a
// password in the URL comes first, then a credential helper, Google's credentials and netrc, and
// --remote_header goes on top.
func (e Endpoint) requestHeaders(ctx context.Context) (headers http.Header, expires time.Time, err error) {
	headers = http.Header{}
	if user := e.url.User; user != nil {
		password, _ := user.Password()
		headers.Set("Authorization", basicAuthorization(user.Username(), password))
	} else if helper := chooseHelper(e.helpers, e.url.Hostname()); helper != "" {
		if expires, err = e.askHelper(ctx, helper, headers); err != nil {
			return nil, expires, fmt.Errorf("credential helper %s: %w", helper, err)
		}
	} else if e.google.wanted() {
		if expires, err = e.askGoogle(ctx, headers); err != nil {
			return nil, expires, fmt.Errorf("%w: %w", errGoogle, err)
		}
	} else if login, password, ok := readNetrc(e.env, e.url.Hostname()); ok {
		headers.Set("Authorization", basicAuthorization(login, password))
	}
	for _, header := range e.headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok || name == "" || strings.ContainsAny(name, ": \t\r\n") || strings.ContainsAny(value, "\r\n") {
			return nil, expires, errors.New("a --remote_header is not NAME=VALUE on one line")
		}
		if strings.EqualFold(name, "Authorization") {
			headers.Del(name) // servers refuse two of these
		}
		headers.Add(name, value)
	}
	return headers, expires, nil
}

func basicAuthorization(user, password string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
}

// credentialsUsed names the sources of a request's credentials, and nothing that they hold.
func (e Endpoint) credentialsUsed() string {
	if e.url == nil {
		return "no credentials"
	}
	var used []string
	if e.url.User != nil {
		used = append(used, "the URL's password")
	} else if helper := chooseHelper(e.helpers, e.url.Hostname()); helper != "" {
		used = append(used, "the headers from "+helper)
	} else if e.google.wanted() {
		used = append(used, "a token from Google credentials")
	} else if _, _, ok := readNetrc(e.env, e.url.Hostname()); ok {
		used = append(used, "the login from netrc")
	}
	if len(e.headers) > 0 {
		used = append(used, console.Count(len(e.headers), "header"))
	}
	if e.certificate != "" && e.usesTLS() {
		used = append(used, "a client certificate")
	}
	if len(used) == 0 {
		return "no credentials"
	}
	return strings.Join(used, " and ")
}
