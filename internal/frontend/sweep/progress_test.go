package sweep

import (
	"testing"
	"time"
)

func TestEarlierRowsDoNotShortenTheETA(t *testing.T) {
	for want, count := range map[string]progress{
		"[##########----------] 50/100, ETA unknown":        {total: 100, earlier: 50},
		"[############--------] 60/100, 2 failed, ETA 4m0s": {total: 100, earlier: 50, finished: 10, failed: 2},
	} {
		if got := count.line(time.Minute); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
