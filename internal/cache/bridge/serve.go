package bridge

import (
	"bytes"
	"crypto/subtle"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"gpushard/internal/base/console"
	"gpushard/internal/cache/store"
)

const (
	// MaxEntrySize is the largest compressed result of one compile. Larger ones are not shared.
	MaxEntrySize = 512 << 20

	maxPathLength = 256
	entryName     = "a compile"

	// sccache asks whether an entry's folder exists before it stores the entry. Every folder does.
	folderProperties = `<?xml version="1.0" encoding="utf-8"?>
<D:multistatus xmlns:D="DAV:"><D:response><D:href>/</D:href><D:propstat><D:prop>
<D:getlastmodified>Thu, 01 Jan 1970 00:00:00 GMT</D:getlastmodified><D:resourcetype><D:collection/></D:resourcetype>
</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response></D:multistatus>`
)

func (b *Bridge) serve(w http.ResponseWriter, r *http.Request) {
	if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+b.token)) != 1 {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
	key := store.Key{Format: "gpushard-compile-v1", Name: r.URL.EscapedPath()}
	if len(key.Name) > maxPathLength {
		w.WriteHeader(http.StatusRequestURITooLong)
		return
	}
	switch r.Method {
	case http.MethodGet:
		b.get(w, r, key)
	case http.MethodPut:
		b.put(w, r, key)
	case http.MethodHead:
		// ccache asks only to spare an upload after a miss, and that upload is what mends a corrupt entry.
		w.WriteHeader(http.StatusNotFound)
	case http.MethodDelete:
		w.WriteHeader(http.StatusNoContent) // Bazel's protocols cannot delete
	case "PROPFIND":
		w.Header().Set("Content-Type", "application/xml")
		w.WriteHeader(http.StatusMultiStatus)
		_, _ = io.WriteString(w, folderProperties)
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

// get holds the entry back until all of it has been checked against its digest.
func (b *Bridge) get(w http.ResponseWriter, r *http.Request, key store.Key) {
	if isSelfTest(key) {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	data, found := b.uploads.waiting(key)
	if !found {
		var loaded bytes.Buffer
		if !b.lookups.Get(r.Context(), entryName, key, MaxEntrySize, &loaded) {
			b.misses.Add(1)
			w.WriteHeader(http.StatusNotFound)
			return
		}
		data = loaded.Bytes()
	}
	b.hits.Add(1)
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Length", strconv.Itoa(len(data)))
	_, _ = w.Write(data)
}

// put answers at once, and with success even when nothing will be stored: that is no fault of the compile's.
func (b *Bridge) put(w http.ResponseWriter, r *http.Request, key store.Key) {
	data, err := io.ReadAll(io.LimitReader(r.Body, MaxEntrySize+1))
	switch {
	case err != nil:
		w.WriteHeader(http.StatusBadRequest)
		return
	case b.lookups.Endpoint().ReadOnly || b.lookups.Spent() || isSelfTest(key):
	case len(data) > MaxEntrySize:
		b.lookups.Warn("save "+entryName, fmt.Errorf("it is over the limit of %s", console.Size(MaxEntrySize)))
	default:
		b.uploads.add(key, data)
	}
	w.WriteHeader(http.StatusCreated)
}

// isSelfTest picks out the file that sccache's server reads and writes as it starts. Its client
// gives up on a server that starts slowly, so the cache is not asked.
func isSelfTest(key store.Key) bool { return strings.HasSuffix(key.Name, "/.sccache_check") }
