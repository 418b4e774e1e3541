package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	maxHelperOutput = 1 << 20
	// helperPatience is the default of --credential_helper_timeout. Only a probe waits so long.
	helperPatience = 10 * time.Second
	// helperLifetime is the default of --credential_helper_cache_duration, for an answer with no expiry.
	helperLifetime = 30 * time.Minute
)

// chooseHelper prefers the helper for this very host, then the longest *.DOMAIN, then one with no
// scope. Of equals the last wins.
func chooseHelper(helpers []string, host string) string {
	host = strings.ToLower(host)
	chosen, best := "", 0
	for _, helper := range helpers {
		scope, path, scoped := strings.Cut(helper, "=")
		scope = strings.ToLower(scope)
		domain, isWildcard := strings.CutPrefix(scope, "*.")
		rank := -1
		switch {
		case !scoped:
			path, rank = helper, 0
		case scope == host:
			rank = len(host) + 1
		case isWildcard && (host == domain || strings.HasSuffix(host, "."+domain)):
			rank = len(domain)
		}
		if rank >= best {
			chosen, best = path, rank
		}
	}
	return chosen
}

// askHelper adds the headers that a credential helper gives, and returns when they expire.
// What it prints is never quoted in an error.
func (e Endpoint) askHelper(ctx context.Context, helper string, headers http.Header) (time.Time, error) {
	path, err := e.findHelper(helper)
	if err != nil {
		return time.Time{}, err
	}
	uri := e.url.String()
	if e.isGRPC() {
		uri = "https://" + strings.TrimSuffix(e.url.Host, ":443") + "/build.bazel.remote.execution.v2.ActionCache" // as grpc-java forms it
	}
	request, _ := json.Marshal(map[string]string{"uri": uri})
	output := &cappedBuffer{}
	command := exec.CommandContext(ctx, path, "get")
	command.Dir, command.Env = e.workspace, e.env
	command.Stdin, command.Stdout = bytes.NewReader(request), output
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = 100 * time.Millisecond // it may leave an agent running that keeps the pipe
	if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return time.Time{}, cmp.Or(context.Cause(ctx), err)
	}
	response := struct {
		Headers map[string][]string
		Expires time.Time
	}{Expires: time.Now().Add(helperLifetime)}
	if json.Unmarshal(output.data, &response) != nil {
		return time.Time{}, errors.New(`it did not print JSON of the form {"headers": {"NAME": ["VALUE"]}, "expires": "RFC 3339 TIME"}`)
	}
	for name, values := range response.Headers {
		for _, value := range values {
			headers.Add(name, value)
		}
	}
	return response.Expires, nil
}

func (e Endpoint) findHelper(helper string) (string, error) {
	if strings.Contains(helper, "/") {
		return e.resolve(helper), nil
	}
	for _, dir := range filepath.SplitList(e.env.Get("PATH")) {
		path := filepath.Join(dir, helper)
		if info, err := os.Stat(path); err == nil && filepath.IsAbs(dir) && !info.IsDir() && info.Mode()&0o111 != 0 {
			return path, nil
		}
	}
	return "", errors.New("it is not on PATH")
}

type cappedBuffer struct{ data []byte }

func (b *cappedBuffer) Write(data []byte) (int, error) {
	if len(b.data)+len(data) > maxHelperOutput {
		return 0, errors.New("it printed more than 1 MiB")
	}
	b.data = append(b.data, data...)
	return len(data), nil
}
