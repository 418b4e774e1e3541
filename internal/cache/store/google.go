package store

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"gpushard/internal/base/console"
	"gpushard/internal/base/secret"
)

const (
	defaultGoogleScope = "https://www.googleapis.com/auth/cloud-platform"
	maxKeyFileSize     = 1 << 20
)

var errGoogle = errors.New("no token from Google credentials")

// googleOptions are --google_credentials, --google_default_credentials and --google_auth_scopes.
type googleOptions struct {
	file       string
	useDefault bool
	scopes     []string
}

func (g googleOptions) wanted() bool { return g.file != "" || g.useDefault }

// askGoogle adds an access token to the headers, and returns when it expires.
func (e Endpoint) askGoogle(ctx context.Context, headers http.Header) (time.Time, error) {
	source, err := e.googleTokenSource(ctx, headers)
	if err != nil {
		return time.Time{}, err
	}
	token, err := source.Token()
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		// Its own text holds the server's whole answer.
		return time.Time{}, fmt.Errorf("%w: the token server answered HTTP %d", errUnauthenticated, refusal.Response.StatusCode)
	} else if err != nil {
		return time.Time{}, fmt.Errorf("%.300s", console.Printable(secret.Text(err.Error())))
	}
	headers.Set("Authorization", token.Type()+" "+token.AccessToken)
	return token.Expiry, nil
}

// googleTokenSource searches as Bazel does. The library's own search reads this process's
// environment in place of the endpoint's, and knows neither CLOUDSDK_CONFIG nor NO_GCE_CHECK.
func (e Endpoint) googleTokenSource(ctx context.Context, headers http.Header) (oauth2.TokenSource, error) {
	scopes := e.google.scopes
	if scopes == nil {
		scopes = []string{defaultGoogleScope}
	}
	path := cmp.Or(e.google.file, e.env.Get("GOOGLE_APPLICATION_CREDENTIALS"))
	if path == "" {
		config := cmp.Or(e.env.Get("CLOUDSDK_CONFIG"), filepath.Join("/", e.env.Get("HOME"), ".config", "gcloud"))
		path = filepath.Join(config, "application_default_credentials.json")
		if _, err := os.Stat(path); err != nil {
			if strings.EqualFold(e.env.Get("NO_GCE_CHECK"), "true") {
				return nil, fmt.Errorf("GOOGLE_APPLICATION_CREDENTIALS is not set, and there is no %s", path)
			}
			return google.ComputeTokenSource("", scopes...), nil
		}
	}
	file, err := os.Open(path)
	if err != nil {
		// The variable is often given the key itself, by mistake.
		return nil, fmt.Errorf("cannot open the key file that --google_credentials or GOOGLE_APPLICATION_CREDENTIALS names: %w", errors.Unwrap(err))
	}
	defer file.Close()
	var key struct {
		Type         google.CredentialsType `json:"type"`
		QuotaProject string                 `json:"quota_project_id"`
	}
	data, err := readAtMost(file, maxKeyFileSize)
	if err != nil || json.Unmarshal(data, &key) != nil {
		return nil, fmt.Errorf("%s is not a JSON key file of at most 1 MiB", path)
	}
	found, err := google.CredentialsFromJSONWithType(ctx, data, key.Type, scopes...)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if key.QuotaProject != "" {
		headers.Set("X-Goog-User-Project", key.QuotaProject)
	}
	return found.TokenSource, nil
}
