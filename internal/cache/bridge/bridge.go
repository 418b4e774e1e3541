// Package bridge lets ccache and sccache use any cache that Bazel can. They speak only plain HTTP
// or WebDAV with keys of their own, so for one run a server on loopback stores their entries as
// ActionResults, with the cache's credentials.
package bridge

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"gpushard/internal/cache/store"
)

// A compile waits for its lookups, so they must be quick. Uploads go on behind the build.
var (
	lookupPace = store.Pace{Request: 250 * time.Millisecond, BytesPerSecond: 256 << 10}
	uploadPace = store.Pace{Request: time.Second, BytesPerSecond: 256 << 10}
)

// Bridge is a running server. A slow, dead or corrupt cache looks to its clients like an empty one.
type Bridge struct {
	url string
	// token is demanded of every request, since any user of the host can connect to loopback.
	token   string
	server  *http.Server
	lookups *store.Budget
	uploads *uploads
	// sccache is nil until SccacheEnv has given out a server's settings.
	sccache *sccacheServer

	hits, misses atomic.Int64
}

// Stats counts entries, of which ccache has up to two for each compile.
type Stats struct{ Hits, Misses, Stored int64 }

// Start serves a cache on loopback until Close, and contacts nothing yet. warn is called at most
// once, from any goroutine, with an error that names the cache and holds no secret.
func Start(endpoint store.Endpoint, warn func(error)) (*Bridge, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cannot serve the compile cache on loopback: %w", err)
	}
	var once sync.Once
	warnOnce := func(err error) { once.Do(func() { warn(err) }) }
	client := store.NewClient(endpoint)
	b := &Bridge{
		url: "http://" + listener.Addr().String(), token: rand.Text(),
		lookups: store.NewBudget(client, lookupPace, warnOnce), uploads: newUploads(store.NewBudget(client, uploadPace, warnOnce)),
	}
	b.server = &http.Server{Handler: http.HandlerFunc(b.serve), ReadHeaderTimeout: 10 * time.Second, ErrorLog: log.New(io.Discard, "", 0)}
	go func() { _ = b.server.Serve(listener) }() // it returns only at Close
	return b, nil
}

// Close stops the run's sccache server and the bridge. It waits up to 15 s for the last uploads,
// or not at all if ctx is done.
func (b *Bridge) Close(ctx context.Context) Stats {
	if b.sccache != nil {
		b.sccache.stop()
	}
	_ = b.server.Close()
	stored := b.uploads.finish(ctx, !b.lookups.Spent())
	b.lookups.Close()
	return Stats{b.hits.Load(), b.misses.Load(), stored}
}
