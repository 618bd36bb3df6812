// An Uno under libsimavr with its serial port on a pty, and 2.5 V on A0. libsimavr is GPL, so this is a
// program of its own, for tests only.
// Usage: uno FIRMWARE.elf PROCESSOR. Another processor than the atmega328p may lack the port and the pin.
// Prints the pty's path, then "MILLISECONDS DUTY" whenever pin 9's duty changes.
#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "avr_adc.h"
#include "avr_uart.h"
#include "sim_avr.h"
#include "sim_elf.h"

enum { HERTZ = 16000000, SLICE = HERTZ / 10000, PORTB = 0x25, TCCR1A = 0x80, OCR1AL = 0x88, COM1A1 = 0x80 };

static int master;

static void transmit(avr_irq_t *irq, uint32_t value, void *unused) {
  unsigned char byte = value;
  if (write(master, &byte, 1) < 0) return;  // nobody is reading
}

static int duty(avr_t *avr) {
  return avr->data[TCCR1A] & COM1A1 ? avr->data[OCR1AL] : avr->data[PORTB] & 2 ? 255 : 0;
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
  static elf_firmware_t firmware;
  struct termios raw = {0};
  char path[64];
  int slave;
  FILE *report = fdopen(dup(1), "w");  // libsimavr chats on stdout
  dup2(2, 1);
  cfmakeraw(&raw);
  if (argc != 3 || elf_read_firmware(argv[1], &firmware) || openpty(&master, &slave, path, &raw, NULL)) return 1;
  fcntl(master, F_SETFL, O_NONBLOCK);

  avr_t *avr = avr_make_mcu_by_name(argv[2]);
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr->frequency = HERTZ;
  avr->vcc = avr->avcc = avr->aref = 5000;
  uint32_t flags = 0;  // neither echo the port nor sleep when it is polled
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
  avr_irq_t *receive = avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT);
  if (receive) avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), transmit, NULL);
  avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0), 2500);

  while (avr->cycle < HERTZ / 100) avr_run(avr);  // until setup() has opened the port
  setlinebuf(report);
  fprintf(report, "%s\n", path);
  double start = seconds();
  for (int last = 0, slices = 0; avr->state != cpu_Crashed && getppid() != 1; slices++) {
    for (avr_cycle_count_t end = avr->cycle + SLICE; avr->cycle < end && avr->state != cpu_Crashed;) avr_run(avr);
    unsigned char byte;  // one every other slice is slower than the simulated wire, so none is lost
    if (slices % 2 && read(master, &byte, 1) == 1) avr_raise_irq(receive, byte);
    if (duty(avr) != last) fprintf(report, "%d %d\n", slices / 10, last = duty(avr));
    if (seconds() - start < slices / 1e4) usleep(500);
  }
  return 1;
}
