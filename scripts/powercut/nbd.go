package main

import (
	"encoding/binary"
	"fmt"
	"io"
)

// These are the parts of the network block device protocol that qemu needs.
const (
	nbdOldstyleMagic = 0x00420281861253
	nbdReplyMagic    = 0x67446698

	nbdHasFlags, nbdSendFlush = 1 << 0, 1 << 2

	nbdRead, nbdWrite, nbdDisconnect, nbdFlush = 0, 1, 2, 3
)

type nbdRequest struct {
	Magic          uint32
	Flags, Command uint16
	Cookie, Offset uint64
	Length         uint32
}

// serveNBD serves a disk until the connection ends. A write that has not arrived whole is not made.
// If somebody waits to send on halt when a flush comes, neither that nor anything later is done or answered.
func serveNBD(conn io.ReadWriter, d *disk, halt <-chan struct{}) error {
	wire := binary.BigEndian
	greeting := wire.AppendUint64(wire.AppendUint64([]byte("NBDMAGIC"), nbdOldstyleMagic), uint64(len(d.data)))
	reply := append(wire.AppendUint32(greeting, nbdHasFlags|nbdSendFlush), make([]byte, 124)...)
	for {
		if _, err := conn.Write(reply); err != nil {
			return err
		}
		var r nbdRequest
		if err := binary.Read(conn, wire, &r); err != nil {
			return err
		}
		const noError = 0
		reply = wire.AppendUint64(wire.AppendUint32(wire.AppendUint32(reply[:0], nbdReplyMagic), noError), r.Cookie)
		switch r.Command {
		case nbdRead:
			reply = append(reply, d.data[r.Offset:][:r.Length]...)
		case nbdWrite:
			p := make([]byte, r.Length)
			if _, err := io.ReadFull(conn, p); err != nil {
				return err
			}
			d.write(int(r.Offset), p)
		case nbdFlush:
			select {
			case <-halt:
				_, err := io.Copy(io.Discard, conn)
				return err
			default:
				d.flush()
			}
		case nbdDisconnect:
			return nil
		default:
			panic(fmt.Sprintf("qemu sent the NBD command %d, which was not offered", r.Command))
		}
	}
}
