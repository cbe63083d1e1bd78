from .ops import box_iou_bev as box_iou_bev
from .ops import knn as knn
from .ops import nms_bev as nms_bev
from .ops import points_in_boxes as points_in_boxes
from .ops import segment_max as segment_max
