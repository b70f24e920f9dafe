/* Fits both boards. The last 2 KiB of RAM stand in for a bank that DMA can reach. */
MEMORY
{
  FLASH : ORIGIN = 0x00000000, LENGTH = 256K
  RAM   : ORIGIN = 0x20000000, LENGTH = 14K
  DMA   : ORIGIN = 0x20003800, LENGTH = 2K
}

SECTIONS
{
  .dma (NOLOAD) : { *(.dma .dma.*) } > DMA
} INSERT AFTER .got;
