package sweep

import (
	"fmt"
	"strings"
	"time"
)

const barWidth = 20

// progress counts a sweep's rows. Those of earlier runs fill the bar but do not shorten the ETA.
type progress struct {
	total, earlier   int
	finished, failed int
}

func (p progress) line(elapsed time.Duration) string {
	done := p.earlier + p.finished
	filled := barWidth * done / max(p.total, 1)
	line := fmt.Sprintf("[%s%s] %d/%d", strings.Repeat("#", filled), strings.Repeat("-", barWidth-filled), done, p.total)
	if p.failed > 0 {
		line += fmt.Sprintf(", %d failed", p.failed)
	}
	if p.finished == 0 {
		return line + ", ETA unknown"
	}
	left := elapsed / time.Duration(p.finished) * time.Duration(p.total-done)
	return fmt.Sprintf("%s, ETA %s", line, left.Round(time.Second))
}
