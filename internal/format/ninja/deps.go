package ninja

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// DepsHeader starts a DepsFile of format 4, which ninja has written since 1.9.
const DepsHeader = "# ninjadeps\n\x04\x00\x00\x00"

const (
	maxRecordBytes = 1 << 19 // ninja's own limit
	isDepsRecord   = 1 << 31
	// A record of dependencies starts with its output's number and time.
	depsRecordHead = 12
)

// Deps has the files that each compile read.
type Deps struct {
	Paths []string
	// Inputs has indices into Paths, by output.
	Inputs map[string][]uint32
}

// ReadDeps reads a DepsFile, and keeps the inputs of the wanted outputs. Like ninja, it stops at a
// damaged record and keeps what came before. `ninja -t deps` prints the same at twenty times the size.
func ReadDeps(r io.Reader, wanted func(output string) bool) (Deps, error) {
	input, buffer := bufio.NewReaderSize(r, 64<<10), make([]byte, maxRecordBytes)
	if _, err := io.ReadFull(input, buffer[:len(DepsHeader)]); err != nil || !bytes.HasPrefix(buffer, []byte(DepsHeader)) {
		return Deps{}, fmt.Errorf("%s is not in the format of ninja 1.9 or later", DepsFile)
	}
	deps := Deps{Inputs: map[string][]uint32{}}
	for {
		if _, err := io.ReadFull(input, buffer[:4]); err != nil {
			break
		}
		head := binary.LittleEndian.Uint32(buffer)
		size := head &^ isDepsRecord
		if size > maxRecordBytes || size < 4 || size%4 != 0 {
			break
		}
		if _, err := io.ReadFull(input, buffer[:size]); err != nil {
			break
		}
		if head&isDepsRecord == 0 {
			deps.Paths = append(deps.Paths, string(bytes.TrimRight(buffer[:size-4], "\x00"))) // a checksum follows the padding
		} else if !deps.addInputs(buffer[:size], wanted) {
			break
		}
	}
	return deps, nil
}

func (d *Deps) addInputs(record []byte, wanted func(string) bool) (valid bool) {
	output := binary.LittleEndian.Uint32(record)
	if len(record) < depsRecordHead || int(output) >= len(d.Paths) {
		return false
	}
	if !wanted(d.Paths[output]) {
		return true
	}
	inputs := make([]uint32, (len(record)-depsRecordHead)/4)
	for i := range inputs {
		if inputs[i] = binary.LittleEndian.Uint32(record[depsRecordHead+4*i:]); int(inputs[i]) >= len(d.Paths) {
			return false
		}
	}
	d.Inputs[d.Paths[output]] = inputs
	return true
}
